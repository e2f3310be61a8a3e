#include "bindings.h"

namespace keyfold::python {

void bind_cuda(nb::module_& /*module*/) {}

}  // namespace keyfold::python
