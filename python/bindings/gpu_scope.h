// The stream and the allocator of the framework that a call comes from.
#pragma once

#include "bindings.h"
#include "core/runtime/allocator_scope.h"
#include "keyfold/runtime.h"
#include "keyfold/tensor.h"

namespace keyfold::python {

class GpuScope {
 public:
  /// `stream` is a CallStream that outlives this, or None for the default stream.
  explicit GpuScope(nb::handle stream);

 private:
  StreamScope stream_;
  AllocatorScope allocator_;
};

/// The framework's object that holds this tensor's memory, with the tensor's offset in bytes; or
/// None if no GpuScope allocated it.
nb::object find_block(const Tensor& tensor);

}  // namespace keyfold::python
