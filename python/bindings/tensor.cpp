#include <nanobind/stl/string_view.h>

#include "arrays.h"
#include "dlpack.h"
#include "invocation.h"

namespace keyfold::python {

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def("numpy", to_numpy)
      .def("__dlpack__",
           [](const Tensor& self, const nb::kwargs& options) {
             return to_dlpack(self).attr("__dlpack__")(**options);
           })
      .def("__dlpack_device__", [](const Tensor& self) {
        return nb::make_tuple(dlpack_device_type(self.device()), self.device().index);
      });
}

}  // namespace keyfold::python
