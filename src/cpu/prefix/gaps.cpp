#include "cpu/prefix/gaps.h"

#include <utility>

namespace keyfold::cpu {
namespace {

/// Copies `from`, but for the places where `x` is NaN.
template <class T>
void copy_around_nan(TileRows x, TileRows from, TileRows to, int64_t rows, int64_t columns,
                     T identity) {
  const int64_t row_bytes = columns * int64_t{sizeof(T)};
  if (x.stride == row_bytes && from.stride == row_bytes && to.stride == row_bytes) {
    columns *= std::exchange(rows, 1);
  }
  for (int64_t row = 0; row < rows; ++row) {
    const T* values = reinterpret_cast<const T*>(x.from(row).data);
    const T* given = reinterpret_cast<const T*>(from.from(row).data);
    T* __restrict copy = reinterpret_cast<T*>(to.from(row).data);
    for (int64_t i = 0; i < columns; ++i) {
      const T each = given[i];
      copy[i] = is_nan(values[i]) ? identity : each;
    }
  }
}

}  // namespace

GapFiller::GapFiller(DType accumulator, const SweepKernel& kernel, int64_t bytes)
    : accumulator_(accumulator),
      kernel_(kernel),
      bytes_(bytes),
      memory_(kernel.planes * bytes, true) {}

void GapFiller::fill(Tile& tile, int64_t rows, int64_t columns, int64_t row_bytes) const {
  const TileRows x = tile.x;
  for (int plane = 0; plane < kernel_.planes; ++plane) {
    TileRows& input = plane == 0 ? tile.x : tile.decay;
    const TileRows copy = {memory_.data() + plane * bytes_, row_bytes};
    visit_inexact(accumulator_, [&]<class T>() {
      copy_around_nan(x, input, copy, rows, columns, kernel_.identity[plane].as<T>());
    });
    input = copy;
  }
}

}  // namespace keyfold::cpu
