#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "invocation.h"
#include "ops/backends.h"
#include "ops/call.h"

namespace keyfold::python {
namespace {

nb::dict describe(const Info& facts) {
  nb::dict cuda;
  cuda["built"] = facts.cuda.built;
  cuda["runtime"] = facts.cuda.runtime;
  cuda["architectures"] = facts.cuda.architectures;
  cuda["devices"] = facts.cuda.devices;
  cuda["problem"] = facts.cuda.problem;
  nb::dict described;
  described["version"] = facts.version;
  described["isa"] = facts.isa;
  described["isas"] = facts.isas;
  described["num_threads"] = facts.num_threads;
  described["cuda"] = cuda;
  return described;
}

void bind_gpus(nb::module_& module) {
  module.def("require_gpu", [](int gpu) { backend_for({DeviceKind::Cuda, gpu}); });
  module.def("find_block", find_block);
  module.def("mark_stream", [](int gpu, uintptr_t stream) {
    const StreamScope scope(reinterpret_cast<void*>(stream));
    return nb::cpp_function([wait = mark_stream(gpu)] { Invocation::unlocked(std::cref(wait)); });
  });
  module.def("set_nvrtc_folders", [](const std::vector<std::filesystem::path>& folders) {
    set_nvrtc_folders({folders.begin(), folders.end()});
  });
  module.def("compile_for_gpu", [](const std::string& source, int capability) {
    const std::string code = compile_for_gpu(source, capability);
    return nb::bytes(code.data(), code.size());
  });
}

}  // namespace

void bind_runtime(nb::module_& module) {
  module.def(
      "set_num_threads",
      [](nb::handle n) {
        const OperatorName name("set_num_threads");
        const int64_t threads = to_integer(n, "n");
        if (threads != static_cast<int>(threads)) fail<ValueError>("n is ", threads, "; use fewer");
        set_num_threads(static_cast<int>(threads));
      },
      nb::arg("n").none());
  module.attr("version") = KEYFOLD_VERSION;
  module.def("get_num_threads", get_num_threads);
  module.def("info", [] { return describe(info()); });
  module.def("set_array_helpers", set_array_helpers);
  module.def("select_isa", select_isa);
  module.def("force_strategy", force_strategy);
  module.def("last_strategy", last_strategy);
  module.def("meter", [](const nb::callable& call) { return meter([&] { call(); }); });
  module.def("unmap_spares", unmap_spares);
  module.def("bare_read", [](const nb::list& arrays) {
    Invocation call("bare_read", arrays[0]);
    std::vector<Tensor> tensors;
    for (const nb::handle array : arrays) tensors.push_back(call.array(array, "array"));
    return bare_read(tensors);
  });
  module.def("bare_gather", [](nb::handle matrix, nb::handle rows) {
    Invocation call("bare_gather", matrix);
    return bare_gather(call.array(matrix, "matrix"), call.array(rows, "rows"));
  });
  bind_gpus(module);
}

}  // namespace keyfold::python
