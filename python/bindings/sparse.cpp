#include "bindings.h"

namespace keyfold::python {

void bind_sparse(nb::module_& /*module*/) {}

}  // namespace keyfold::python
