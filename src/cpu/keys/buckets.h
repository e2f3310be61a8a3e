// Which bucket of a partition each key belongs to.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace keyfold::cpu {

namespace hot_slot {
// No two keys have one hash. Its high bits name a slot, which holds the others above the bucket.
inline constexpr uint32_t kHashFactor = 0x9e3779b1;
inline constexpr int kSlotBits = 12;
inline constexpr uint32_t kNoBucket = (1 << kSlotBits) - 1;
}  // namespace hot_slot

/// The cold buckets come first, then one for each hot key, then one for the dropped key.
class Buckets {
 public:
  /// Of the `hot_keys`, hottest first, most get a bucket of their own.
  Buckets(int workers, std::span<const uint32_t> hot_keys, uint32_t dropped_key);

  /// No two of these have cells of 4 bytes or more on one cache line.
  int cold() const { return 1 << cold_bits_; }
  const std::vector<uint32_t>& hot_keys() const { return hot_keys_; }
  int size() const { return cold() + static_cast<int>(hot_keys_.size()) + 1; }

  void find(const uint32_t* keys, int64_t n, uint32_t* buckets) const;

 private:
  int cold_bits_;
  uint32_t dropped_key_;
  std::vector<uint32_t> hot_keys_;
  std::vector<uint32_t> hot_slots_;
};

}  // namespace keyfold::cpu
