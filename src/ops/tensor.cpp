// Tensor's members that allocate or copy.
#include "core/arrays/layout.h"
#include "ops/call.h"

namespace keyfold {

Tensor Tensor::empty(const Shape& shape, DType dtype, Device device) {
  return backend_for(device).allocate(shape, dtype);
}

Tensor Tensor::reshape(const Shape& shape) const {
  const Call call("reshape", "the tensor", *this);
  if (element_count(shape) != size_) {
    fail<ValueError>("shape is ", shape, "; it must hold ", size_, " elements, as ", shape_,
                     " does");
  }
  if (auto reshaped = view_as(*this, shape)) return *reshaped;
  return *view_as(clone(*this), shape);
}

Tensor Tensor::to(DType dtype) const {
  const Call call("to", "the tensor", *this);
  if (dtype == dtype_ && is_contiguous() && is_aligned(*this)) return *this;
  if (dtype != dtype_ && (is_float8(dtype) || is_float8(dtype_))) {
    fail<TypeError>("cannot convert ", dtype_, " to ", dtype, "; float8 is only moved and printed");
  }
  Tensor converted = call.backend().allocate(shape_, dtype);
  call.backend().copy(*this, converted);
  return converted;
}

Tensor Tensor::to(Device device) const {
  Tensor packed = contiguous();
  if (device == device_) return packed;
  Tensor moved = empty(shape_, dtype_, device);
  backend_for(device.kind == DeviceKind::Cpu ? device_ : device).transfer(packed, moved);
  return moved;
}

}  // namespace keyfold
