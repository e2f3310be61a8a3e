// The entry point that ONNX Runtime calls, and how each operator is declared to it.
#include <exception>
#include <map>
#include <mutex>

#include "core/arrays/ids.h"
#include "core/fail.h"
#include "keyfold/runtime.h"
#include "onnx/kernels.h"

namespace keyfold::onnx {
namespace {

constexpr const char* kDomain = "keyfold";
constexpr int64_t kNewestVersion = 2;

/// No exception may cross into the runtime.
template <class F>
OrtStatus* guarded(const OrtApi& api, const char* name, F f) noexcept {
  try {
    const OperatorName scope(name);
    f();
    return nullptr;
  } catch (const IndexError& error) {
    std::string message = error.what();
    // A model has no such argument.
    if (message.ends_with(kDropAdvice)) message.resize(message.size() - kDropAdvice.size());
    return api.CreateStatus(ORT_INVALID_ARGUMENT, message.c_str());
  } catch (const std::exception& error) {
    return api.CreateStatus(ORT_FAIL, error.what());
  }
}

struct Node {
  const OrtApi& api;
  const char* name;
  Kernel kernel;
  int threads;  ///< The session's count, which the C API does not tell; 0 if unknown.
};

/// Inputs and outputs are of any type. The runtime gives a scatter's output the type of its
/// updates and may lay it over its data; the model declares the types of the other outputs.
struct Operator : OrtCustomOp {
  enum Signature : uint8_t { kScatter, kVariadic };

  Operator(const char* name, Kernel (*make)(const Attributes&), Signature signature);

  static const Operator& of(const OrtCustomOp* op) { return *static_cast<const Operator*>(op); }
  static bool is_scatter(const OrtCustomOp* op) { return of(op).signature == kScatter; }

  const char* name;
  Kernel (*make)(const Attributes&);
  Signature signature;
};

OrtStatus* create(const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* info,
                  void** node) {
  const Operator& self = Operator::of(op);
  return guarded(*api, self.name, [&] {
    const Attributes attributes(*api, info);
    const int64_t version = attributes.integer("version");
    if (version < 1 || version > kNewestVersion) {
      fail<ValueError>("the node has version ", version, " and this keyfold reads versions 1 to ",
                       kNewestVersion, "; upgrade keyfold, or rewrite the original model again");
    }
    *node = new Node{*api, self.name, self.make(attributes),
                     static_cast<int>(attributes.integer_or("threads", 0))};
  });
}

OrtStatus* compute(void* state, OrtKernelContext* context) {
  const Node& node = *static_cast<const Node*>(state);
  return guarded(node.api, node.name, [&] {
    node.kernel(Context(node.api, context, node.threads > 0 ? node.threads : get_num_threads()));
  });
}

size_t first_output_over_first_input(int** inputs, int** outputs) {
  static int first = 0;
  *inputs = *outputs = &first;
  return 1;
}

Operator::Operator(const char* name, Kernel (*make)(const Attributes&), Signature signature)
    : OrtCustomOp{}, name(name), make(make), signature(signature) {
  using Op = const OrtCustomOp*;
  version = kApiVersion;
  GetName = [](Op op) { return of(op).name; };
  GetExecutionProviderType = [](Op) -> const char* { return nullptr; };
  GetInputTypeCount = [](Op op) -> size_t { return is_scatter(op) ? 3 : 1; };
  GetOutputTypeCount = [](Op) -> size_t { return 1; };
  GetInputType = GetOutputType = [](Op, size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; };
  GetInputCharacteristic = [](Op op, size_t) {
    return is_scatter(op) ? INPUT_OUTPUT_REQUIRED : INPUT_OUTPUT_VARIADIC;
  };
  GetOutputCharacteristic = [](Op, size_t) { return INPUT_OUTPUT_VARIADIC; };
  GetInputMemoryType = [](Op, size_t) { return OrtMemTypeDefault; };
  GetVariadicInputMinArity = GetVariadicOutputMinArity = [](Op) { return 1; };
  GetVariadicInputHomogeneity = [](Op) { return 0; };
  GetVariadicOutputHomogeneity = [](Op op) { return is_scatter(op) ? 1 : 0; };
  CreateKernelV2 = create;
  KernelComputeV2 = compute;
  KernelDestroy = [](void* node) { delete static_cast<Node*>(node); };
  if (signature == kScatter) {
    GetMayInplace = first_output_over_first_input;
    ReleaseMayInplace = [](int*, int*) {};
  }
}

/// Never released: a runtime does not say when the last session that uses it has gone.
OrtCustomOpDomain* domain_of(const OrtApi& api) {
  static const auto& operators = *new std::vector<Operator>{
      {"ScatterND", scatter_nd_kernel, Operator::kScatter},
      {"ScatterElements", scatter_elements_kernel, Operator::kScatter},
      {"GatherND", gather_nd_kernel, Operator::kVariadic},
      {"GatherElements", gather_elements_kernel, Operator::kVariadic},
      {"CumSum", cumsum_kernel, Operator::kVariadic},
      {"Scan", scan_kernel, Operator::kVariadic},
      {"Loop", loop_kernel, Operator::kVariadic},
      {"LoopFits", loop_fits_kernel, Operator::kVariadic},
      {"Bags", bags_kernel, Operator::kVariadic},
      {"BagsFit", bags_fit_kernel, Operator::kVariadic},
      {"ScatterMessages", scatter_messages_kernel, Operator::kVariadic},
      {"MessagesShape", messages_shape_kernel, Operator::kVariadic},
  };
  static std::mutex mutex;
  static std::map<const OrtApi*, OrtCustomOpDomain*> domains;
  const std::scoped_lock lock(mutex);
  if (!domains.contains(&api)) {
    OrtCustomOpDomain* domain = nullptr;
    check(api, api.CreateCustomOpDomain(kDomain, &domain));
    for (const Operator& op : operators) check(api, api.CustomOpDomain_Add(domain, &op));
    domains[&api] = domain;
  }
  return domains[&api];
}

/// Options may serve many sessions, but a domain that they hold twice stops all of them.
void add_domain_once(const OrtApi& api, OrtSessionOptions* options) {
  constexpr const char* kMark = "keyfold.registered";
  int registered = 0;
  check(api, api.HasSessionConfigEntry(options, kMark, &registered));
  if (registered != 0) return;
  check(api, api.AddCustomOpDomain(options, domain_of(api)));
  check(api, api.AddSessionConfigEntry(options, kMark, "1"));
}

}  // namespace
}  // namespace keyfold::onnx

extern "C" KEYFOLD_API OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                    const OrtApiBase* base) {
  using namespace keyfold::onnx;
  const OrtApi* api = base->GetApi(kApiVersion);
  if (api == nullptr) {
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "keyfold needs ONNX Runtime 1.18 or later");
  }
  return guarded(*api, "keyfold", [&] { add_domain_once(*api, options); });
}

/// The runtime does not show `RunOptions.terminate` to a custom operator, so the package does.
extern "C" KEYFOLD_API void keyfold_onnx_watch(bool (*should_end)()) {
  keyfold::onnx::watch_this_thread(should_end);
}
