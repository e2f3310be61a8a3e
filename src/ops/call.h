// What every operator does around its kernels.
#pragma once

#include <initializer_list>
#include <optional>

#include "core/backend.h"
#include "core/fail.h"
#include "core/runtime/float_mode.h"
#include "keyfold/tensor.h"

namespace keyfold {

/// Throws TypeError if this build or this machine lacks the device.
KEYFOLD_API const Backend& backend_for(Device device);

/// Opens an operator: names it in errors, and sets the floating-point mode that it promises.
class Call {
 public:
  /// The first array decides the device.
  Call(const char* operator_name, const char* argument, const Tensor& first);

  /// Checks that another array has storage, on the same device.
  void check(const char* argument, const Tensor& tensor) const;
  void check(const char* argument, const std::optional<Tensor>& tensor) const {
    if (tensor) check(argument, *tensor);
  }
  void check_device(const char* argument, Device device) const;

  /// The same, and that it can be written.
  void check_out(const std::optional<Tensor>& out) const;

  const Backend& backend() const { return *backend_; }

  /// Returns work(), under the terms of Backend::speculate.
  template <class Work>
  Tensor speculate(const Work& work) const {
    Tensor result;
    backend_->speculate([&] { result = work(); });
    return result;
  }

 private:
  OperatorName name_;
  StandardFloatMode float_mode_;
  const char* first_argument_;
  Device device_;
  const Backend* backend_;
};

/// `tensor` in another shape as kernels need it: aligned, and copied only if it has to be.
Tensor arrange(const Tensor& tensor, const Shape& shape);

/// The same in its own shape.
Tensor aligned(const Tensor& tensor);

/// A new row-major copy.
KEYFOLD_API Tensor clone(const Tensor& tensor);

/// The products of the dimensions before, within and after axes [first, last).
Shape split_axes(const Shape& shape, int first, int last);

/// Where a kernel writes a result: in the user's `out` if that is safe, else in new memory.
class Output {
 public:
  /// `kernel_shape` is the result's shape as the kernel sees it, with any strides. `inputs` must
  /// not be overwritten while the kernel runs; leave out one that it may update in place. With
  /// `recycles`, new memory comes from Backend::allocate_recycled.
  Output(const Backend& backend, const Spec& result, const std::optional<Tensor>& out,
         const Shape& kernel_shape, std::initializer_list<const Tensor*> inputs,
         bool recycles = false);

  const Tensor& target() const { return target_; }
  bool is_new() const { return is_new_; }

  /// Returns the result, after copying it to `out` if it was made elsewhere.
  Tensor finish() const;

 private:
  const Backend& backend_;
  const Tensor* pending_out_ = nullptr;
  Tensor result_;
  Tensor target_;
  bool is_new_ = false;
};

}  // namespace keyfold
