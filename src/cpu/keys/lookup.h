// Visiting positions in input order, to read the row of each one's key.
#pragma once

#include "cpu/kernels.h"
#include "cpu/keys/reader.h"
#include "cpu/rows/rows.h"
#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {

/// Up to kKeyTile neighbouring positions of one outer index.
struct LookupTile {
  int64_t outer = 0;
  int64_t first = 0;
  int64_t size = 0;
  std::array<uint64_t, kKeyTile> keys;
  std::array<int64_t, kKeyTile> offsets;  ///< Of each key's row; a dropped one gets row 0's.
};

/// Calls f(tile) to write the rows of `out`, then clears those of dropped positions.
template <class F>
void for_each_tile(const Tensor& source, const Ids& ids, const Tensor& out, int64_t most_rows,
                   F f) {
  if (out.size() == 0 || source.size() == 0) {
    largest_key(ids);  // Bad ids are errors even when there is nothing to read.
    return fill(out, {});
  }
  const KeyReader<uint64_t> reader(ids, kDropped);
  const int64_t n = ids.values.size();
  const int64_t row_stride = source.strides()[1];
  const Rows target(out);
  const int64_t row_bytes = out.shape()[2] * target.item_bytes;
  const int64_t rows = out.shape()[0] * n;
  const int workers = workers_for(rows * (row_bytes + 8), tuning::kRowBytesPerWorker);
  parallel_ranges(workers, rows, [&](int, int64_t begin, int64_t end) {
    LookupTile tile;
    for (int64_t row = begin; row < end; row += tile.size) {
      tile.outer = row / n;
      tile.first = row % n;
      const int64_t size = tile.size = std::min({most_rows, n - tile.first, end - row});
      reader.read(tile.first, size, tile.keys.data());
      int64_t signs = 0;
      for (int64_t i = 0; i < size; ++i) {
        const auto key = static_cast<int64_t>(tile.keys[i]);
        signs |= key;
        tile.offsets[i] = std::max<int64_t>(key, 0) * row_stride;
      }
      f(tile);
      for (int64_t i = 0; signs < 0 && i < size; ++i) {
        if (static_cast<int64_t>(tile.keys[i]) != kDropped) continue;
        memset(target.at(tile.outer, tile.first + i), 0, row_bytes);
      }
    }
  });
}

}  // namespace keyfold::cpu
