// Reading ids of any type and stride as checked keys of one type, a tile at a time.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "core/arrays/ids.h"
#include "cpu/runtime/prefetch.h"

namespace keyfold::cpu {

/// Keys are handled in tiles of this many, which stay in the first-level cache.
inline constexpr int64_t kKeyTile = 1024;

/// Throws the IndexError for the first id that its rule rejects. There must be one. The vectors
/// have one type and length, and take turns as the entries of tuples do.
[[noreturn]] void reject_first(std::span<const Ids> entries, const IdLabel& label);

/// Key is uint32_t or uint64_t, and must be able to hold `dropped` and every key that occurs.
template <class Key>
class KeyReader {
 public:
  /// A dropped id reads as `dropped`; by default as the rule's limit, which sorts last.
  explicit KeyReader(const Ids& ids) : KeyReader(ids, static_cast<Key>(ids.rule.limit)) {}
  KeyReader(const Ids& ids, Key dropped);

  /// Reads positions [first, first + n). Throws IndexError for the first bad id of the whole array,
  /// so callers may read in any order.
  void read(int64_t first, int64_t n, Key* keys) const;

  void fetch(int64_t position) const { prefetch(data_, position * stride_); }

  /// Starts loading the id a tile after that position. A loop over keys calls this for every
  /// eighth, so that the next read does not wait for memory.
  void fetch_ahead(int64_t position) const { fetch(position + kKeyTile); }

  using Narrow = bool (*)(const void* ids, int64_t stride, int64_t n, const IdRule& rule,
                          Key* keys);

 private:
  const Ids& ids_;
  const void* data_ = ids_.values.data();
  int64_t stride_ = ids_.values.strides()[0];
  Key dropped_;
  Narrow narrow_;
};

/// Calls f(first, n, keys) for each tile of positions [begin, end), while f returns true.
template <class Key, class F>
void for_each_key_tile(const KeyReader<Key>& reader, int64_t begin, int64_t end, F f) {
  std::array<Key, kKeyTile> keys;
  for (int64_t first = begin; first < end; first += kKeyTile) {
    const int64_t n = std::min(kKeyTile, end - first);
    reader.read(first, n, keys.data());
    if (!f(first, n, keys.data())) return;
  }
}

}  // namespace keyfold::cpu
