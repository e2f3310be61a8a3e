// Shapes and types between Python and C++.
#pragma once

#include "bindings.h"
#include "keyfold/shape.h"

namespace keyfold::python {

/// A sequence of lengths. With `allow_unknown`, None and -1 become kUnknown.
Shape to_shape(nb::handle value, const char* argument, bool allow_unknown = false);

/// A tuple of integers.
nb::tuple from_shape(const Shape& shape);

DType to_dtype(nb::handle value, const char* argument = "dtype");

}  // namespace keyfold::python
