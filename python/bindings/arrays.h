// Python's arrays as tensors, and back.
#pragma once

#include <optional>

#include "bindings.h"
#include "keyfold/tensor.h"

namespace keyfold::python {

void import_numpy();

/// A view that keeps `array` alive, or nothing unless it is a plain NumPy array in native order.
std::optional<Tensor> from_numpy(nb::handle array, const char* argument);
nb::object to_numpy(const Tensor& tensor);
bool is_plain_numpy(nb::handle object);

/// A view of what a DLPack capsule holds.
Tensor from_capsule(nb::handle capsule, const char* argument);

/// A NumPy dtype as keyfold's, or nothing for any other object.
std::optional<DType> from_numpy_dtype(nb::handle dtype, const char* argument);

}  // namespace keyfold::python
