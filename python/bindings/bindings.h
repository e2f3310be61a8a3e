// The parts of the extension module, one for each file.
#pragma once

#include <nanobind/nanobind.h>

namespace keyfold::python {

namespace nb = nanobind;

void bind_runtime(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_reductions(nb::module_& module);
void bind_plan(nb::module_& module);
void bind_segment(nb::module_& module);
void bind_scatter(nb::module_& module);
void bind_add_slices(nb::module_& module);
void bind_count(nb::module_& module);
void bind_cumulative(nb::module_& module);
void bind_scan(nb::module_& module);
void bind_sparse(nb::module_& module);
void bind_print(nb::module_& module);
void bind_infer(nb::module_& module);
void bind_primitives(nb::module_& module);

}  // namespace keyfold::python
