#include "bindings.h"

namespace keyfold::python {

void bind_count(nb::module_& /*module*/) {}

}  // namespace keyfold::python
