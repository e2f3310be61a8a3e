#include "bindings.h"

namespace keyfold::python {

void bind_cumulative(nb::module_& /*module*/) {}

}  // namespace keyfold::python
