// Scan and Loop, whose bodies are fused programs.
#include <chrono>

#include "core/arrays/layout.h"
#include "onnx/kernels.h"
#include "ops/scan/scan.h"

namespace keyfold::onnx {
namespace {

thread_local bool (*watcher)() = nullptr;

/// The watcher may have to wait for Python's lock, so it is asked only so often.
constexpr std::chrono::milliseconds kBetweenQuestions{50};

std::function<void()> poll_watcher() {
  if (watcher == nullptr) return {};
  using Clock = std::chrono::steady_clock;
  return [should_end = watcher, asked = Clock::now()]() mutable {
    if (Clock::now() - asked < kBetweenQuestions) return;
    if (should_end()) fail<Error>("the run was ended, because its terminate flag is set");
    asked = Clock::now();
  };
}

template <class T>
std::vector<T> per_sequence(const Attributes& attributes, const char* name, int count) {
  if (count == 0) return {};  // ONNX Runtime cannot read an empty list.
  const std::vector<int64_t> values = attributes.integers(name);
  return {values.begin(), values.end()};
}

/// A node's inputs are a Loop's trip count, the states, the sequences, the captured values, and
/// the initializers whose values the program has built in.
class Body {
 public:
  Body(const Attributes& attributes, bool is_counted)
      : program_(Program::deserialize(attributes.bytes("program"))),
        input_axes_(per_sequence<int64_t>(attributes, "scan_input_axes", program_.num_inputs())),
        options_{input_axes_,
                 per_sequence<bool>(attributes, "scan_input_directions", program_.num_inputs()),
                 per_sequence<int64_t>(attributes, "scan_output_axes", program_.num_outputs()),
                 per_sequence<bool>(attributes, "scan_output_directions", program_.num_outputs())},
        is_counted_(is_counted),
        assumed_count_(attributes.integer_or("assumed_count", 0)),
        assumed_(assumed_count_ > 0 ? attributes.bytes("assumed") : "") {}

  size_t input_count() const {
    return (is_counted_ ? 1 : 0) + program_.num_states() + program_.num_inputs() +
           program_.num_captures() + assumed_count_;
  }
  size_t output_count() const { return program_.num_states() + program_.num_outputs(); }

  /// Throws unless the program can run on the node's inputs.
  FusedScan bind(const Context& context) const {
    size_t next = is_counted_ ? 1 : 0;
    const auto read = [&](int64_t count) {
      std::vector<Tensor> tensors(count);
      for (Tensor& tensor : tensors) tensor = context.input(next++);
      return tensors;
    };
    std::vector<Tensor> states = read(program_.num_states());
    std::vector<Tensor> sequences = read(program_.num_inputs());
    std::vector<Tensor> captures = read(program_.num_captures());
    require_assumed(read(assumed_count_));
    if (is_counted_) shorten(sequences, context.input(0));
    return {program_, std::move(states),   std::move(sequences),
            options_, std::move(captures), EmptyExtreme::Identity};
  }

  void run(const Context& context) const {
    const FusedScan scan = bind(context);
    size_t next = 0;
    const auto allocate = [&](const std::vector<Spec>& specs) {
      std::vector<Tensor> tensors;
      tensors.reserve(specs.size());
      for (const Spec& spec : specs) tensors.push_back(context.output(next++, spec));
      return tensors;
    };
    // Braces evaluate the arguments in order.
    scan.run_into({allocate(scan.specs().states), allocate(scan.specs().outputs)}, poll_watcher());
  }

 private:
  void require_assumed(const std::vector<Tensor>& initializers) const {
    std::string found;
    for (const Tensor& each : initializers) {
      found.append(each.data_as<char>(), each.size() * itemsize(each.dtype()));
    }
    if (found == assumed_) return;
    fail<ValueError>(
        "an initializer that gives the body axes, a shape, indices or an exponent was"
        " replaced; change it in the model, or leave this node to the runtime");
  }

  void shorten(std::vector<Tensor>& sequences, const Tensor& trip_count) const {
    const int64_t steps = trip_count.size() == 1 ? trip_count.to_vector<int64_t>()[0] : 0;
    if (steps < 1) fail<ValueError>("the trip count is not one positive number");
    for (size_t index = 0; index < sequences.size(); ++index) {
      Tensor& sequence = sequences[index];
      const int64_t given = input_axes_.at(index);
      const int64_t axis = given < 0 ? given + sequence.rank() : given;
      if (axis < 0 || axis >= sequence.rank() || sequence.shape()[axis] < steps) {
        fail<ValueError>("a sequence of shape ", sequence.shape(), " lacks ", steps,
                         " steps along axis ", given);
      }
      sequence = narrow(sequence, static_cast<int>(axis), 0, steps);
    }
  }

  Program program_;
  std::vector<int64_t> input_axes_;
  ScanOptions options_;
  bool is_counted_;
  int64_t assumed_count_;
  std::string assumed_;
};

Kernel kernel_of(const Attributes& attributes, bool is_counted) {
  const Body body(attributes, is_counted);
  attributes.require_arity(body.input_count(), body.output_count());
  return [=](const Context& context) { body.run(context); };
}

}  // namespace

Kernel scan_kernel(const Attributes& attributes) { return kernel_of(attributes, false); }

Kernel loop_kernel(const Attributes& attributes) { return kernel_of(attributes, true); }

Kernel loop_fits_kernel(const Attributes& attributes) {
  const Body body(attributes, true);
  attributes.require_arity(body.input_count(), 1);
  return [=](const Context& context) {
    bool fits = true;
    try {
      body.bind(context);
    } catch (const Error&) {
      fits = false;
    }
    context.answer(fits);
  };
}

void watch_this_thread(bool (*should_end)()) { watcher = should_end; }

}  // namespace keyfold::onnx
