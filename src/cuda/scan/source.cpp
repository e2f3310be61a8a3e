#include "cuda/scan/source.h"

#include "core/arrays/layout.h"
#include "cuda/runtime/queue.h"
#include "cuda/scan/stages.h"

namespace keyfold::cuda {
namespace {

constexpr size_t kMaxArguments = 4096 / sizeof(int64_t);
// A thread loads a batch of steps while it computes the batch before, to hide the memory's latency.
constexpr int64_t kBatchBytes = 128;
constexpr int64_t kMaxBatch = 16;
constexpr int64_t kMaxUnrolledNodes = 512;

// In the order of DType.
constexpr std::array kTypeNames = {"Bool8",    "int8_t",         "int16_t",        "int32_t",
                                   "int64_t",  "uint8_t",        "uint16_t",       "uint32_t",
                                   "uint64_t", "Float16",        "BFloat16",       "float",
                                   "double",   "Complex<float>", "Complex<double>"};

const char* type_name(DType dtype) { return kTypeNames.at(static_cast<size_t>(dtype)); }

/// An array as a node sees it.
struct Access {
  const Tensor* tensor = nullptr;
  StepLayout layout;
  bool is_stepped = false;
};

bool is_stored(const Scan& scan, const StepResult& result, const Shape& shape) {
  return result.to.has_storage() && scan.nodes[result.node].shape == shape;
}

Access whole(const Tensor& tensor, bool is_stepped) {
  return {&tensor, is_stepped ? stepped_layout(tensor) : fixed_layout(tensor, 1), is_stepped};
}

std::optional<Access> array_of(const Scan& scan, const StepNode& node) {
  switch (node.role) {
    case Role::Input: return whole(scan.inputs[node.index], true);
    case Role::Capture: return whole(scan.captures[node.index], false);
    case Role::Constant: return whole(scan.constants[node.index], false);
    default: return std::nullopt;
  }
}

/// The nodes that the results of one shape need, other states' new values included. They all
/// broadcast to that shape, so a thread computes its own copy of a smaller state.
std::vector<bool> needed_for(const Scan& scan, const Shape& shape) {
  std::vector<int> wanted;
  for (const auto* results : {&scan.new_states, &scan.outputs}) {
    for (const StepResult& result : *results) {
      if (is_stored(scan, result, shape)) wanted.push_back(result.node);
    }
  }
  return mark_sources(scan, std::move(wanted));
}

/// Writes the kernel for the results of one shape. Node n is the variable `vn`.
class Writer {
 public:
  Writer(const Scan& scan, const Shape& shape) : scan_(scan), shape_(shape) {}

  ScanKernel write() && {
    const std::vector<bool> needed = needed_for(scan_, shape_);
    for (int id = 0; id < std::ssize(needed); ++id) {
      if (needed[id]) write_node(id, array_of(scan_, scan_.nodes[id]));
    }
    for (const StepResult& output : scan_.outputs) {
      if (!is_stored(scan_, output, shape_)) continue;
      add(body_, "      ", element(whole(output.to, true), "t + u"), " = v", output.node, ";\n");
    }
    for (const StepResult& state : scan_.new_states) {
      if (!is_stored(scan_, state, shape_)) continue;
      add(finals_, "      if (t + 1 == steps) ", element(whole(state.to, false)), " = v",
          state.node, ";\n");
    }
    return assemble(std::count(needed.begin(), needed.end(), true));
  }

 private:
  template <class... Parts>
  static void add(std::string& text, const Parts&... parts) {
    text += join_text(parts...);
  }

  std::string argument(int64_t value) {
    arguments_.push_back(value);
    return join_text("a.word[", arguments_.size() - 1, "]");
  }

  /// This thread's element of an array, at that step.
  std::string element(const Access& array, const char* step = "") {
    StepNode spread;
    spread.op = Op::Broadcast;
    spread.shape = shape_;
    const StepLayout layout = view_layout(spread, array.layout).value();
    std::string address = join_text("p", pointers_.size());
    pointers_.emplace_back(array.tensor->data<std::byte>() + layout.offset, layout.strides);
    if (array.is_stepped) add(address, " + (", step, ") * ", argument(layout.strides[0]));
    return join_text("*(", type_name(array.tensor->dtype()), "*)(", address, ")");
  }

  /// A single constant travels among the arguments.
  std::string constant(const Tensor& value) {
    std::array<int64_t, 2> words = {};
    memcpy(words.data(), value.data(), itemsize(value.dtype()));
    const std::string low = argument(words[0]);
    const std::string high = itemsize(value.dtype()) > 8 ? argument(words[1]) : "0";
    return join_text("from_words<", type_name(value.dtype()), ">(", low, ", ", high, ")");
  }

  void write_node(int id, const std::optional<Access>& array) {
    const StepNode& node = scan_.nodes[id];
    const std::string variable = join_text(type_name(node.dtype), " v", id);
    if (node.role == Role::State) {
      add(setup_, "  ", variable, " = ", element(whole(scan_.states[node.index], false)), ";\n");
      add(body_, "      const ", type_name(node.dtype), " old", id, " = v", id, ";\n");
      const int next = scan_.new_states[node.index].node;
      add(carry_, "      v", id, scan_.nodes[next].role == Role::State ? " = old" : " = v", next,
          ";\n");
    } else if (!array) {
      add(body_, "      const ", variable, " = ", expression(node), ";\n");
    } else if (!array->is_stepped) {
      const bool on_host = array->tensor->device().kind == DeviceKind::Cpu;
      add(setup_, "  const ", variable, " = ", on_host ? constant(*array->tensor) : element(*array),
          ";\n");
    } else {
      add(setup_, "  ", type_name(node.dtype), " now", id, "[kBatch] = {}, next", id,
          "[kBatch] = {};\n");
      add(shift_, "      now", id, "[u] = next", id, "[u];\n");
      add(loads_, "      next", id, "[u] = ", element(*array, "ahead + u"), ";\n");
      add(body_, "      const ", variable, " = now", id, "[u];\n");
      input_bytes_ += itemsize(node.dtype);
    }
  }

  static std::string expression(const StepNode& node) {
    std::string operands;
    for (const int operand : node.operands) add(operands, operands.empty() ? "v" : ", v", operand);
    if (node.op == Op::Broadcast) return operands;
    if (node.op == Op::Cast)
      return join_text("convert<", type_name(node.dtype), ">(", operands, ")");
    return join_text("elementwise::", name(node.op), "(", operands, ")");
  }

  /// Finds the thread's place in each array, with one division for each run of evenly spaced axes.
  std::string locate() {
    std::string text;
    for (size_t index = 0; index < pointers_.size(); ++index) {
      const auto address = reinterpret_cast<int64_t>(pointers_[index].first);
      add(text, "  char* p", index, " = (char*)", argument(address), ";\n");
    }
    for (int axis = shape_.size() - 1; axis >= 0;) {
      const int inner = axis;
      int64_t length = shape_[axis--];
      const auto continues = [&](const auto& pointer) {
        return pointer.second[1 + axis] == pointer.second[1 + inner] * length;
      };
      while (axis >= 0 &&
             (shape_[axis] == 1 || std::all_of(pointers_.begin(), pointers_.end(), continues))) {
        length *= shape_[axis--];
      }
      const std::string divisor = argument(length);
      for (size_t index = 0; index < pointers_.size(); ++index) {
        add(text, "  p", index, " += rest % ", divisor, " * ",
            argument(pointers_[index].second[1 + inner]), ";\n");
      }
      add(text, "  rest /= ", divisor, ";\n");
    }
    return text;
  }

  ScanKernel assemble(int64_t nodes) {
    const int64_t batch = std::clamp<int64_t>(
        std::min(kBatchBytes / std::max<int64_t>(input_bytes_, 1), kMaxUnrolledNodes / nodes), 1,
        kMaxBatch);
    // Without states, the steps are shared out among threads too.
    const int64_t share = carry_.empty() ? 4 * batch + 1 : scan_.steps;
    const int64_t threads = element_count(shape_) * ceil_div(scan_.steps, share);
    std::string run = locate();
    add(run, "  const int64_t steps = ", argument(scan_.steps), ";\n");
    add(run, "  const int64_t share = ", argument(share), ";\n");
    const char* each = "#pragma unroll\n    for (int u = 0; u < kBatch; ++u) {\n";
    // A way out of an unrolled loop costs a quadratic number of moves, so the steps after the last
    // whole batch, at least one, have a plain loop.
    add(run, "  const int64_t first = rest * share, last = minimum(first + share, steps);\n",
        "  const int64_t tail = last - 1 - (last - 1 - first) % kBatch;\n", setup_,
        "  for (int64_t t = first - kBatch; t < tail; t += kBatch) {\n",  //
        each, shift_, "    }\n",                                          //
        "    if (const int64_t ahead = t + kBatch; ahead < tail) {\n",    //
        each, loads_, "    }\n    }\n",                                   //
        "    if (t < first) continue;\n",                                 //
        each, body_, carry_, "    }\n  }\n",                              //
        "#pragma unroll 1\n  for (int64_t t = tail; t < last; ++t) {\n",  //
        "      const int64_t ahead = t;\n      constexpr int u = 0;\n",   //
        loads_, shift_, body_, finals_, carry_, "  }\n");
    const std::string count = argument(threads);
    if (arguments_.size() > kMaxArguments) {
      fail<ValueError>("the body has too many arrays and numbers for one GPU kernel: they need ",
                       arguments_.size(), " words, and the limit is ", kMaxArguments);
    }
    return {join_text(R"(#include "core/scan/elementwise.h"
namespace keyfold {
constexpr int kBatch = )",
                      batch, R"(;
struct Arguments {
  int64_t word[)",
                      arguments_.size(), R"(];
};
template <class T>
KEYFOLD_PORTABLE T from_words(int64_t low, int64_t high) {
  const int64_t words[2] = {low, high};
  T value;
  memcpy(&value, words, sizeof(T));
  return value;
}
KEYFOLD_PORTABLE void run(const Arguments& a, int64_t rest) {
)",
                      run, R"(}
extern "C" __global__ void )",
                      kScanKernelName, R"((const Arguments a) {
  const int64_t width = blockDim.x;
  for (int64_t i = blockIdx.x * width + threadIdx.x; i < )",
                      count, R"(; i += gridDim.x * width) run(a, i);
}
}
)"),
            std::move(arguments_), threads};
  }

  const Scan& scan_;
  const Shape& shape_;
  std::vector<int64_t> arguments_;
  std::vector<std::pair<const std::byte*, Strides>> pointers_;
  int64_t input_bytes_ = 0;
  std::string setup_;   ///< Once.
  std::string shift_;   ///< For each step of a batch: its inputs are taken,
  std::string loads_;   ///< those of the next batch are asked for,
  std::string body_;    ///< it is computed and stored,
  std::string finals_;  ///< as are the states if it is the last,
  std::string carry_;   ///< and the states move on.
};

}  // namespace

void run_elementwise(const Queue& queue, const Scan& scan) {
  constexpr int64_t kBlocksPerMultiprocessor = 256;
  const int64_t most = queue.traits().multiprocessors * kBlocksPerMultiprocessor;
  std::vector<Shape> shapes;
  for (const auto* results : {&scan.new_states, &scan.outputs}) {
    for (const StepResult& result : *results) {
      const Shape& shape = scan.nodes[result.node].shape;
      const bool is_new = std::count(shapes.begin(), shapes.end(), shape) == 0;
      if (!result.to.has_storage() || result.to.size() == 0 || !is_new) continue;
      shapes.push_back(shape);
      const ScanKernel kernel = Writer(scan, shape).write();
      launch_scan(queue, kernel, std::min(ceil_div(kernel.threads, kScanThreads), most));
    }
  }
}

}  // namespace keyfold::cuda
