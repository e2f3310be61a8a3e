#pragma once

#include "bindings.h"

namespace keyfold::python {

/// Binds a function of positional handles, any of which may be None.
template <class Result, class... Handles>
void bind_function(nb::module_& module, const char* name, Result (*function)(Handles...)) {
  module.def(name, function, (static_cast<void>(sizeof(Handles)), nb::arg().none())...);
}

}  // namespace keyfold::python
