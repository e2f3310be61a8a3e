#include "bindings.h"

namespace keyfold::python {

void bind_gradients(nb::module_& /*module*/) {}

}  // namespace keyfold::python
