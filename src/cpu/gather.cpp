// Kernels that visit positions in input order and read the row of each one's key.
#include "cpu/kernels.h"
#include "cpu/keys/reader.h"
#include "cpu/rows/rows.h"
#include "cpu/rows/tile_math.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/parallel.h"

namespace keyfold::cpu {
namespace {

constexpr int64_t kSoftmaxTile = 2048;

/// Up to kKeyTile neighbouring positions of one outer index.
struct Tile {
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
  const int workers = workers_for(rows * (row_bytes + 8), kRowBytesPerWorker);
  parallel_ranges(workers, rows, [&](int, int64_t begin, int64_t end) {
    Tile tile;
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

}  // namespace

void gather(const Tensor& data, const Ids& ids, const Tensor& out) {
  const Rows source(data);
  const Rows target(out);
  for_each_tile(data, ids, out, kKeyTile, [&](const Tile& tile) {
    pack_rows(source, source.at(tile.outer, 0), tile.offsets.data(), tile.size, out.shape()[2],
              target.at(tile.outer, tile.first));
  });
}

void softmax(const Softmax& softmax, const Ids& ids) {
  const Rows x(softmax.x);
  const Rows largest(softmax.largest);
  const Rows total(softmax.total);
  const Rows out(softmax.out);
  const Converter load = converter(x.dtype, total.dtype);
  const Converter store = converter(total.dtype, out.dtype);
  const TileFunction exponentiate = tile_function(TileOperation::ShiftedExp, total.dtype);
  const TileFunction divide = tile_function(TileOperation::Divide, total.dtype);
  const int64_t inner = softmax.x.shape()[2];
  const int64_t chunk = std::clamp<int64_t>(inner, 1, kSoftmaxTile / 16);
  const int64_t most_rows = std::min(kKeyTile, kSoftmaxTile / chunk);

  for_each_tile(softmax.total, ids, softmax.out, most_rows, [&](const Tile& tile) {
    alignas(64) std::array<std::byte, kSoftmaxTile * sizeof(double)> values;
    alignas(64) std::array<std::byte, kSoftmaxTile * sizeof(double)> operands;
    for (int64_t column = 0; column < inner; column += chunk) {
      const int64_t width = std::min(chunk, inner - column);
      const auto apply = [&](TileFunction function, const Rows& by_key) {
        pack_rows(by_key, by_key.at(tile.outer, 0, column), tile.offsets.data(), tile.size, width,
                  operands.data());
        function(values.data(), operands.data(), tile.size * width);
      };
      const Rows packed =
          packed_rows(values.data(), total.dtype, total.item_bytes, width * total.item_bytes);
      convert_rows(load, starting_at(x, tile.outer, tile.first, column), packed, tile.size, width);
      apply(exponentiate, largest);
      apply(divide, total);
      convert_rows(store, packed, starting_at(out, tile.outer, tile.first, column), tile.size,
                   width);
    }
  });
}

}  // namespace keyfold::cpu
