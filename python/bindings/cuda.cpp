#include "bindings.h"
#include "cuda/entry.h"
#include "invocation.h"

namespace keyfold::python {

void bind_cuda(nb::module_& module) {
  module.def(
      "wait_for_stream",
      [](int gpu, uintptr_t stream) {
        const StreamScope scope(reinterpret_cast<void*>(stream));
        cuda::wait_for_stream(gpu);
      },
      nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace keyfold::python
