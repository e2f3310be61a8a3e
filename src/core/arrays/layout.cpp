#include "core/arrays/layout.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/arrays/dtypes.h"
#include "core/fail.h"

namespace keyfold {
namespace {

std::pair<intptr_t, intptr_t> byte_range(const Tensor& tensor) {
  auto first = reinterpret_cast<intptr_t>(tensor.data());
  intptr_t last = first + itemsize(tensor.dtype());
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t reach = (tensor.shape()[axis] - 1) * tensor.strides()[axis];
    (reach < 0 ? first : last) += reach;
  }
  return {first, last};
}

}  // namespace

int64_t element_count(const Shape& shape) {
  // Empty axes count as 1 here, so that no stride or partial product can overflow either.
  int64_t bound = 16;
  int64_t count = 1;
  for (const int64_t length : shape) {
    if (length < 0) fail<ValueError>("a dimension is ", length, "; it must not be negative");
    if (__builtin_mul_overflow(bound, std::max<int64_t>(length, 1), &bound)) {
      fail<MemoryError>("an array of shape ", shape, " is too large to address");
    }
    count *= length;
  }
  return count;
}

Strides row_major_strides(const Shape& shape, int64_t itemsize) {
  Strides strides = shape;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = itemsize;
    itemsize *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

Shape without_axis(const Shape& shape, int axis) {
  return shape.slice(0, axis).append(shape.slice(axis + 1, shape.size()));
}

Shape with_axis(const Shape& shape, int axis, int64_t length) {
  return shape.slice(0, axis).append(Shape{length}).append(shape.slice(axis, shape.size()));
}

Shape unravel(int64_t position, const Shape& shape) {
  Shape coordinates = shape;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    coordinates[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return coordinates;
}

std::optional<Tensor> view_as(const Tensor& tensor, const Shape& shape) {
  Strides strides = row_major_strides(shape, itemsize(tensor.dtype()));
  if (tensor.is_contiguous()) return tensor.view(shape, strides);

  // From the last axis, cut the new axes out of runs of old ones that are evenly spaced.
  int source = tensor.rank() - 1;
  int64_t run_length = 1;
  int64_t run_stride = 0;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    for (; run_length % shape[axis] != 0; --source) {
      const int64_t length = tensor.shape()[source];
      if (length == 1) continue;
      if (run_length == 1) run_stride = tensor.strides()[source];
      if (tensor.strides()[source] != run_stride * run_length) return std::nullopt;
      run_length *= length;
    }
    strides[axis] = run_stride;
    run_stride *= shape[axis];
    run_length /= shape[axis];
  }
  return tensor.view(shape, strides);
}

Tensor narrow(const Tensor& tensor, int axis, int64_t first, int64_t length) {
  Shape shape = tensor.shape();
  shape[axis] = length;
  const bool empty = length == 0 || tensor.size() == 0;
  return tensor.view(shape, tensor.strides(), empty ? 0 : first * tensor.strides()[axis]);
}

Tensor with_axis_first(const Tensor& tensor, int64_t axis) {
  Shape shape = tensor.shape();
  Strides strides = tensor.strides();
  std::rotate(shape.begin(), shape.begin() + axis, shape.begin() + axis + 1);
  std::rotate(strides.begin(), strides.begin() + axis, strides.begin() + axis + 1);
  return tensor.view(shape, strides, 0);
}

Tensor flip(const Tensor& tensor, int axis) {
  if (tensor.size() == 0) return tensor;
  Strides strides = tensor.strides();
  strides[axis] = -strides[axis];
  return tensor.view(tensor.shape(), strides, (1 - tensor.shape()[axis]) * strides[axis]);
}

Tensor reinterpret(const Tensor& tensor, DType dtype) {
  const BorrowOptions options = {tensor.strides(), tensor.device(),
                                 std::make_shared<Tensor>(tensor)};
  return tensor.writable()
             ? Tensor::borrow(tensor.data(), tensor.shape(), dtype, options)
             : Tensor::borrow(tensor.data<const void>(), tensor.shape(), dtype, options);
}

Tensor part_of_each(const Tensor& tensor, int64_t offset, DType dtype) {
  return Tensor::borrow(
      static_cast<void*>(tensor.data<std::byte>() + (tensor.size() > 0 ? offset : 0)),
      tensor.shape(), dtype, {tensor.strides(), tensor.device(), std::make_shared<Tensor>(tensor)});
}

Tensor broadcast(const Tensor& tensor, const Shape& shape) {
  Strides strides;
  for (int axis = tensor.rank() - shape.size(); axis < tensor.rank(); ++axis) {
    strides.push_back(axis < 0 || tensor.shape()[axis] == 1 ? 0 : tensor.strides()[axis]);
  }
  return tensor.view(shape, strides);
}

bool is_aligned(const Tensor& tensor) {
  auto bits = reinterpret_cast<intptr_t>(tensor.data());
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape()[axis] > 1) bits |= tensor.strides()[axis];
  }
  return (bits & (itemsize(tensor.dtype()) - 1)) == 0;
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  if (a.size() == 0 || b.size() == 0) return false;
  const auto [a_first, a_last] = byte_range(a);
  const auto [b_first, b_last] = byte_range(b);
  return a_first < b_last && b_first < a_last;
}

bool may_overlap_itself(const Tensor& tensor) {
  if (tensor.is_contiguous()) return false;
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t length = tensor.shape()[axis];
    if (length > 1) axes.emplace_back(std::abs(tensor.strides()[axis]), length);
  }
  std::sort(axes.begin(), axes.end());
  int64_t span = itemsize(tensor.dtype());
  for (const auto& [stride, length] : axes) {
    if (stride < span) return true;
    span += stride * (length - 1);
  }
  return false;
}

bool same_view(const Tensor& a, const Tensor& b) {
  if (a.data() != b.data() || a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape()[axis] > 1 && a.strides()[axis] != b.strides()[axis]) return false;
  }
  return true;
}

}  // namespace keyfold
