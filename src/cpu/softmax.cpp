// The last step of a softmax, after the folds.
#include "cpu/keys/lookup.h"
#include "cpu/rows/tile_math.h"

namespace keyfold::cpu {

constexpr int64_t kSoftmaxTile = 2048;

void softmax(const Softmax& softmax, const Ids& ids) {
  const Rows x(softmax.x);
  const Rows largest(softmax.largest);
  const Rows total(softmax.total);
  const Rows out(softmax.out);
  const Converter load = converter(x.dtype, total.dtype);
  const Converter store = converter(total.dtype, out.dtype);
  const TileFunction exponentiate = tile_function(Term::ShiftedExp, total.dtype);
  const TileFunction divide = divide_function(total.dtype);
  const int64_t inner = softmax.x.shape()[2];
  const int64_t chunk = std::clamp<int64_t>(inner, 1, kSoftmaxTile / 16);
  const int64_t most_rows = std::min(kKeyTile, kSoftmaxTile / chunk);

  for_each_tile(softmax.total, ids, softmax.out, most_rows, [&](const LookupTile& tile) {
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
