#include "bindings.h"

namespace keyfold::python {

void bind_print(nb::module_& /*module*/) {}

}  // namespace keyfold::python
