// Dealing positions out to workers by key, with work that does not grow with the workers.
//
// The input is taken in rounds. In each, chunks are sorted by bucket within their own scratch; the
// owner of a bucket then walks the chunks in order, and so meets its keys' positions in order.
#pragma once

#include <functional>
#include <vector>

#include "core/arrays/dtypes.h"
#include "cpu/keys/buckets.h"
#include "cpu/keys/reader.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/prefetch.h"

namespace keyfold::cpu {

class Partition {
 public:
  /// Neighbouring entries of one bucket.
  struct Piece {
    const uint32_t* keys;
    const std::byte* items;
    int64_t size;
  };

  /// Up to kKeyTile positions from `first` on, whose items belong in those slots of `items`.
  struct Placement {
    int64_t first;
    int64_t size;
    const uint32_t* keys;
    const uint32_t* slots;
    std::byte* items;
  };

  /// An item of `item_bytes` travels with each key. The ids' limit fits 31 bits.
  Partition(const Ids& ids, int64_t item_bytes, int workers, std::span<const uint32_t> hot_keys);

  int cold_buckets() const { return buckets_.cold(); }
  /// Those whose buckets follow the cold ones.
  const std::vector<uint32_t>& hot_keys() const { return buckets_.hot_keys(); }

  /// Sorts the next round, calling `place` if there are items. Returns false if none is left.
  bool next_round(const std::function<void(const Placement&)>& place);

  /// How many entries of this round the bucket has.
  int64_t size(int bucket) const;

  /// Calls f(piece) in order, for the bucket's entries from `begin` to `end`.
  template <class F>
  void for_each_piece(int bucket, F f, int64_t begin = 0, int64_t end = highest<int64_t>()) const {
    for (int64_t chunk = 0, seen = 0; chunk < chunks_ && seen < end; ++chunk) {
      const Piece whole = piece(chunk, bucket);
      const int64_t skipped = std::clamp<int64_t>(begin - seen, 0, whole.size);
      const int64_t size = std::min(whole.size, end - seen) - skipped;
      seen += whole.size;
      if (size <= 0) continue;
      fetch_after(chunk, bucket);
      f(Piece{whole.keys + skipped, whole.items + skipped * item_bytes_, size});
    }
  }

 private:
  uint32_t* starts(int64_t chunk) const { return &starts_[chunk * starts_stride_]; }
  Piece piece(int64_t chunk, int bucket) const {
    const uint32_t* start = starts(chunk) + bucket;
    const int64_t entry = chunk * chunk_size_ + start[0];
    return {&keys_[entry], &items_[entry * item_bytes_], start[1] - start[0]};
  }
  void fetch_after(int64_t chunk, int bucket) const;
  void sort_chunk(int worker, int64_t chunk,
                  const std::function<void(const Placement&)>& place) const;

  KeyReader<uint32_t> reader_;
  int64_t length_;
  int64_t item_bytes_;
  int workers_;
  Buckets buckets_;
  int64_t starts_stride_;
  int64_t chunk_size_;
  int64_t most_chunks_;
  int64_t round_begin_ = 0;
  int64_t chunks_ = 0;
  Scratch<uint32_t> starts_;
  int64_t worker_words_;
  Scratch<uint32_t> staging_;  ///< For each worker, a chunk's keys, their slots, and its entries.
  Memory entries_;
  uint32_t* keys_;
  std::byte* items_;
};

/// Copies n rows of `bytes`, which lie `stride` apart, to those slots of packed `items`.
void place_rows(const std::byte* rows, int64_t stride, int64_t bytes, const uint32_t* slots,
                int64_t n, std::byte* items);

}  // namespace keyfold::cpu
