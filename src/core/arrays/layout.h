// Questions about shapes and strides, and views that touch no data.
#pragma once

#include <optional>

#include "core/portable.h"
#include "keyfold/tensor.h"

namespace keyfold {

/// Throws ValueError for a negative dimension and MemoryError if the count passes 2^63.
KEYFOLD_API int64_t element_count(const Shape& shape);

KEYFOLD_API Strides row_major_strides(const Shape& shape, int64_t itemsize);

Shape without_axis(const Shape& shape, int axis);
Shape with_axis(const Shape& shape, int axis, int64_t length);

/// The coordinates of a row-major position.
Shape unravel(int64_t position, const Shape& shape);

/// `tensor` in another shape of equal size, if its strides allow that without a copy.
KEYFOLD_API std::optional<Tensor> view_as(const Tensor& tensor, const Shape& shape);

/// Positions [first, first + length) of one axis.
KEYFOLD_API Tensor narrow(const Tensor& tensor, int axis, int64_t first, int64_t length);

/// A view in which that axis comes before the others.
Tensor with_axis_first(const Tensor& tensor, int64_t axis);

/// A view in which that axis runs backwards.
Tensor flip(const Tensor& tensor, int axis);

/// The same bytes, read as another type of the same width.
KEYFOLD_API Tensor reinterpret(const Tensor& tensor, DType dtype);

/// Of each element, the part of that narrower type which lies `offset` bytes into it.
Tensor part_of_each(const Tensor& tensor, int64_t offset, DType dtype);

/// A view in a shape to which NumPy would broadcast it.
Tensor broadcast(const Tensor& tensor, const Shape& shape);

/// Whether every element lies at a multiple of its width, as kernels require.
bool is_aligned(const Tensor& tensor);

/// These two may answer true for views that only interleave.
KEYFOLD_API bool may_overlap(const Tensor& a, const Tensor& b);
bool may_overlap_itself(const Tensor& tensor);

/// Whether both name the same elements in the same order.
bool same_view(const Tensor& a, const Tensor& b);

}  // namespace keyfold
