// Tensor's views. What needs a back end is in ops/tensor.cpp.
#include "keyfold/tensor.h"

#include "core/arrays/layout.h"
#include "core/fail.h"

namespace keyfold {
namespace {

const Strides& checked(const Strides& strides, const Shape& shape) {
  if (strides.size() != shape.size()) {
    fail<ValueError>("strides has ", strides.size(), " entries; give one for each axis of ", shape);
  }
  return strides;
}

}  // namespace

Tensor Tensor::borrow(void* data, const Shape& shape, DType dtype, const BorrowOptions& options) {
  Tensor tensor;
  tensor.size_ = element_count(shape);
  if (data == nullptr && tensor.size_ > 0) {
    fail<ValueError>("data is null; a tensor of shape ", shape, " needs memory");
  }
  tensor.data_ = data;
  tensor.owner_ = options.owner;
  tensor.device_ = options.device;
  tensor.dtype_ = dtype;
  tensor.has_storage_ = true;
  tensor.writable_ = true;
  tensor.shape_ = shape;
  tensor.strides_ = options.strides ? checked(*options.strides, shape)
                                    : row_major_strides(shape, itemsize(dtype));
  return tensor;
}

Tensor Tensor::borrow(const void* data, const Shape& shape, DType dtype,
                      const BorrowOptions& options) {
  Tensor tensor = borrow(const_cast<void*>(data), shape, dtype, options);
  tensor.writable_ = false;
  return tensor;
}

bool Tensor::is_contiguous() const {
  if (size_ == 0) return true;
  int64_t expected = itemsize(dtype_);
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape_[axis] != 1 && strides_[axis] != expected) return false;
    expected *= shape_[axis];
  }
  return true;
}

Tensor Tensor::view(const Shape& shape, const Strides& strides, int64_t offset) const {
  if (!has_storage_) fail<ValueError>("the tensor has no storage; give it some first");
  Tensor tensor = *this;
  tensor.data_ = static_cast<std::byte*>(data_) + offset;
  tensor.size_ = element_count(shape);
  tensor.shape_ = shape;
  tensor.strides_ = checked(strides, shape);
  return tensor;
}

}  // namespace keyfold
