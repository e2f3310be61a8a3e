#include "bindings.h"

namespace keyfold::python {

void bind_scan(nb::module_& /*module*/) {}

}  // namespace keyfold::python
