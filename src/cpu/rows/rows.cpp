#include "cpu/rows/rows.h"

#include "cpu/runtime/prefetch.h"

namespace keyfold::cpu {
namespace {

constexpr int64_t kRowsAhead = 16;
constexpr int64_t kMostBytesAhead = 512;

/// Rows of kLeast to 2 * kLeast bytes move as two pieces that may overlap.
template <int64_t kLeast, bool kExact>
void pack_short(const std::byte* base, const int64_t* offsets, int64_t n, int64_t bytes,
                std::byte* tile) {
  for (int64_t i = 0; i < n; ++i, tile += bytes) {
    if (i + 2 * kRowsAhead < n) prefetch(base, offsets[i + 2 * kRowsAhead]);
    const std::byte* row = base + offsets[i];
    memcpy(tile, row, kLeast);
    if (!kExact) memcpy(tile + bytes - kLeast, row + bytes - kLeast, kLeast);
  }
}

void pack_long(const std::byte* base, const int64_t* offsets, int64_t n, int64_t bytes,
               std::byte* tile) {
  const int64_t reach = std::min(bytes, kMostBytesAhead);
  for (int64_t i = -kRowsAhead; i < n; ++i) {
    if (i + kRowsAhead < n) {
      const int64_t ahead = offsets[i + kRowsAhead];
      for (int64_t line = 0; line < reach; line += kLineBytes) prefetch(base, ahead + line);
      prefetch(base, ahead + reach - 1);
    }
    if (i >= 0) memcpy(tile + i * bytes, base + offsets[i], bytes);
  }
}

auto packer(int64_t bytes) {
  if (bytes == 1) return pack_short<1, true>;
  if (bytes == 4) return pack_short<4, true>;
  if (bytes == 8) return pack_short<8, true>;
  if (bytes < 4) return pack_short<2, false>;
  if (bytes <= 8) return pack_short<4, false>;
  if (bytes <= 16) return pack_short<8, false>;
  if (bytes <= 32) return pack_short<16, false>;
  return bytes <= 64 ? pack_short<32, false> : pack_long;
}

}  // namespace

void pack_rows(const Rows& source, const std::byte* base, const int64_t* offsets, int64_t n,
               int64_t width, std::byte* tile) {
  const int64_t bytes = width * source.item_bytes;
  if (source.has_packed_columns()) return packer(bytes)(base, offsets, n, bytes, tile);
  const Converter move = converter(source.dtype, source.dtype);
  for (int64_t i = 0; i < n; ++i) {
    move(base + offsets[i], source.column_stride, tile + i * bytes, source.item_bytes, width);
  }
}

Tensor swap_outer_and_inner(const Tensor& tensor) {
  if (!tensor.has_storage()) return tensor;
  const Shape& shape = tensor.shape();
  const Strides& strides = tensor.strides();
  return tensor.view({shape[2], shape[1], shape[0]}, {strides[2], strides[1], strides[0]});
}

void convert_rows(Converter run, const Rows& from, const Rows& to, int64_t n, int64_t width) {
  if (from.row_stride == width * from.column_stride && to.row_stride == width * to.column_stride) {
    run(from.data, from.column_stride, to.data, to.column_stride, n * width);
  } else if (width < 8 && width < n) {
    for (int64_t column = 0; column < width; ++column) {
      run(from.at(0, 0, column), from.row_stride, to.at(0, 0, column), to.row_stride, n);
    }
  } else {
    for (int64_t row = 0; row < n; ++row) {
      run(from.at(0, row), from.column_stride, to.at(0, row), to.column_stride, width);
    }
  }
}

}  // namespace keyfold::cpu
