#include "bindings.h"

namespace keyfold::python {

void bind_scatter(nb::module_& /*module*/) {}

}  // namespace keyfold::python
