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

void Tensor::check_element(DType pointed_to, DType dtype) {
  const auto stores = [&](DType storage, DType stored) {
    return pointed_to == storage && dtype == stored;
  };
  if (pointed_to == dtype || stores(DType::UInt16, DType::Float16) ||
      stores(DType::UInt16, DType::BFloat16) || stores(DType::Float32, DType::Complex64) ||
      stores(DType::Float64, DType::Complex128) || stores(DType::Int8, DType::Bool)) {
    return;
  }
  fail<TypeError>("the pointer is to ", pointed_to, " but the tensor's type is ", dtype,
                  "; make them agree, or go through void* to read the bytes as they are");
}

void Tensor::check_width(size_t bytes, DType dtype) {
  if (static_cast<int64_t>(bytes) % itemsize(dtype) == 0) return;
  fail<TypeError>("the pointer is to objects of ", bytes, " bytes, which do not hold whole ", dtype,
                  " elements; make them agree, or go through void* to read the bytes as they are");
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
