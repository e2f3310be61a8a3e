#include "bindings.h"

namespace keyfold::python {

void bind_infer(nb::module_& /*module*/) {}

}  // namespace keyfold::python
