// DLPack's names for types and devices.
#pragma once

#include <nanobind/ndarray.h>

#include "bindings.h"
#include "keyfold/tensor.h"

namespace keyfold::python {

int dlpack_device_type(Device device);

/// From a pair of DLPack's device type and an index.
Device from_dlpack_device(nb::handle pair);

/// An object with __dlpack__ that shares the tensor's memory and keeps it alive.
nb::object to_dlpack(const Tensor& tensor);

}  // namespace keyfold::python
