// Rows of three-axis tensors: finding them, and packing them into tiles.
#pragma once

#include <cstddef>

#include "cpu/rows/convert.h"
#include "keyfold/tensor.h"

namespace keyfold::cpu {

/// An (outer, length, inner) tensor without its owner, cheap to copy and to index.
struct Rows {
  Rows() = default;
  explicit Rows(const Tensor& tensor) {
    if (!tensor.has_storage()) return;
    data = tensor.data<std::byte>();
    dtype = tensor.dtype();
    item_bytes = itemsize(dtype);
    outer_stride = tensor.strides()[0];
    row_stride = tensor.strides()[1];
    column_stride = tensor.shape()[2] == 1 ? item_bytes : tensor.strides()[2];
  }

  std::byte* at(int64_t outer, int64_t row, int64_t column = 0) const {
    return data + outer * outer_stride + row * row_stride + column * column_stride;
  }
  bool has_packed_columns() const { return column_stride == item_bytes; }

  std::byte* data = nullptr;
  DType dtype = DType::Float32;
  int64_t item_bytes = 0;
  int64_t outer_stride = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

/// Packs `width` elements from each of n rows of `source`, which start at base + offsets[i].
void pack_rows(const Rows& source, const std::byte* base, const int64_t* offsets, int64_t n,
               int64_t width, std::byte* tile);

/// Packs elements index(i), for i below n, of a vector whose elements lie side by side.
template <class Index>
void gather_scalars(const Rows& vector, Index index, int64_t n, std::byte* __restrict to) {
  visit_width(vector.item_bytes, [=, from = vector.data]<int64_t kBytes>() {
#pragma GCC unroll 8
    for (int64_t i = 0; i < n; ++i) memcpy(to + i * kBytes, from + index(i) * kBytes, kBytes);
  });
}

/// Converts n rows of `width` elements, from and to the first row of each side.
void convert_rows(Converter run, const Rows& from, const Rows& to, int64_t n, int64_t width);

/// An (outer, length, inner) tensor as (inner, length, outer). One without storage stays so.
Tensor swap_outer_and_inner(const Tensor& tensor);

/// The rows of `rows` from that element on.
inline Rows starting_at(Rows rows, int64_t outer, int64_t row, int64_t column = 0) {
  rows.data = rows.at(outer, row, column);
  return rows;
}

/// Rows whose elements lie side by side, `row_stride` bytes apart.
inline Rows packed_rows(const void* data, DType dtype, int64_t item_bytes, int64_t row_stride) {
  Rows rows;
  rows.data = static_cast<std::byte*>(const_cast<void*>(data));
  rows.dtype = dtype;
  rows.item_bytes = rows.column_stride = item_bytes;
  rows.row_stride = row_stride;
  return rows;
}

}  // namespace keyfold::cpu
