// What a few keys, from all over the input, say about the rest.
#pragma once

#include <utility>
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
  /// Whether the sample has met most of the keys in use, going by how few it met only once.
  bool has_few_keys() const;
  /// The keys that are worth a bucket of their own among so many workers, the most frequent first.
  std::vector<uint32_t> hot_keys(int workers) const;

 private:
  /// How often each different key occurs, and that key.
  std::vector<std::pair<int64_t, uint32_t>> frequencies() const;
  /// How many keys equal the one `distance` places on.
  int64_t repeats(int64_t distance) const;

  int64_t size_ = 0;
  std::vector<uint32_t> keys_;
  bool was_in_order_ = false;
};

/// How many keys tell enough about so many ids.
int64_t sample_size(int64_t ids, int workers);

}  // namespace keyfold::cpu
