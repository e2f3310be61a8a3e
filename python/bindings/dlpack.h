// DLPack's names for types and devices.
#pragma once

#include <nanobind/ndarray.h>

#include "bindings.h"
#include "keyfold/tensor.h"

namespace keyfold::python {

int dlpack_device_type(Device device);

/// From a pair of DLPack's device type and an index.
Device from_dlpack_device(nb::handle pair);

/// A capsule for a consumer of that version, as `__dlpack__` gets it.
nb::object to_capsule(const Tensor& tensor, nb::handle max_version, bool is_copy);

}  // namespace keyfold::python
