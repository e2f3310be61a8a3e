#include "bindings.h"

namespace keyfold::python {

void bind_segment(nb::module_& /*module*/) {}

}  // namespace keyfold::python
