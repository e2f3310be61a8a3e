// What a few keys, from all over the input, say about the rest.
#pragma once

#include <vector>

#include "core/arrays/ids.h"

namespace keyfold::cpu {

class KeySample {
 public:
  KeySample() = default;
  /// `size` is at most the number of ids, and their limit fits 32 bits.
  KeySample(const Ids& ids, int64_t size);

  int64_t size() const { return size_; }
  /// Ascending, without the dropped ones.
  const std::vector<uint32_t>& keys() const { return keys_; }
  bool was_in_order() const { return was_in_order_; }
  bool has_dropped() const { return std::ssize(keys_) < size_; }

  /// Whether one key makes up more than that part of those that are kept.
  bool has_key_above(double part) const;
  /// The part of the kept keys that repeat another.
  double repeated_part() const;

 private:
  /// How many keys equal the one `distance` places on.
  int64_t repeats(int64_t distance) const;

  int64_t size_ = 0;
  std::vector<uint32_t> keys_;
  bool was_in_order_ = false;
};

}  // namespace keyfold::cpu
