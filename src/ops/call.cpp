#include "ops/call.h"

#include "core/arrays/layout.h"

namespace keyfold {

Call::Call(const char* operator_name, const char* argument, const Tensor& first)
    : name_(operator_name),
      first_argument_(argument),
      device_(first.device()),
      backend_(&backend_for(device_)) {
  check(argument, first);
}

void Call::check(const char* argument, const Tensor& tensor) const {
  if (!tensor.has_storage()) fail<ValueError>(argument, " has no storage; pass an array with data");
  check_device(argument, tensor.device());
}

void Call::check_device(const char* argument, Device device) const {
  if (device == device_) return;
  fail<TypeError>(argument, " is on ", device, " but ", first_argument_, " is on ", device_,
                  "; move them to one device");
}

void Call::check_out(const std::optional<Tensor>& out) const {
  if (!out) return;
  check("out", *out);
  if (!out->writable()) fail<ValueError>("out is read-only; pass a writable array");
  if (may_overlap_itself(*out)) {
    fail<ValueError>("out has elements that share memory, as a broadcast array does; pass a copy");
  }
}

Tensor arrange(const Tensor& tensor, const Shape& shape) {
  if (is_aligned(tensor)) {
    if (auto view = view_as(tensor, shape)) return *std::move(view);
  }
  return *view_as(clone(tensor), shape);
}

Tensor aligned(const Tensor& tensor) { return is_aligned(tensor) ? tensor : clone(tensor); }

Tensor clone(const Tensor& tensor) {
  const Backend& backend = backend_for(tensor.device());
  Tensor copy = backend.allocate(tensor.shape(), tensor.dtype());
  backend.copy(tensor, copy);
  return copy;
}

Shape split_axes(const Shape& shape, int first, int last) {
  return {element_count(shape.slice(0, first)), element_count(shape.slice(first, last)),
          element_count(shape.slice(last, shape.size()))};
}

Output::Output(const Backend& backend, const Spec& result, const std::optional<Tensor>& out,
               const Shape& kernel_shape, std::initializer_list<const Tensor*> inputs,
               bool recycles)
    : backend_(backend) {
  if (out) {
    const auto overlaps = [&](const Tensor* input) { return may_overlap(*input, *out); };
    if (is_aligned(*out) && std::none_of(inputs.begin(), inputs.end(), overlaps)) {
      if (auto view = view_as(*out, kernel_shape)) {
        result_ = *out;
        target_ = *std::move(view);
        return;
      }
    }
    pending_out_ = &*out;
  }
  is_new_ = true;
  result_ = recycles ? backend.allocate_recycled(*result.shape, result.dtype)
                     : backend.allocate(*result.shape, result.dtype);
  target_ = result_.view(kernel_shape, row_major_strides(kernel_shape, itemsize(result.dtype)));
}

Tensor Output::finish() const {
  if (pending_out_ == nullptr) return result_;
  backend_.copy(result_, *pending_out_);
  return *pending_out_;
}

}  // namespace keyfold
