#include "ops/scan/scan_rules.h"

#include "ops/rules.h"

namespace keyfold {
namespace {

template <class T>
void check_option(const char* argument, const OneOrEach<T>& option, size_t count, const char* of) {
  const auto* each = std::get_if<std::vector<T>>(&option.value);
  if (each != nullptr && each->size() != count) {
    fail<ValueError>(argument, " has ", each->size(), " entries but there are ", count, " ", of,
                     "; give one value, or one for each");
  }
}

int sequence_axis(const char* argument, int64_t axis, const char* kind, size_t index, int rank) {
  if (axis >= -rank && axis < rank) return static_cast<int>((axis + rank) % rank);
  return normalize_axis(argument, axis, join_text(kind, " ", index).c_str(), rank);
}

/// Appends each input's slice to `arguments`, and returns the number of steps.
int64_t slice_inputs(const std::vector<Spec>& inputs, const ScanOptions& options,
                     std::vector<Spec>& arguments) {
  if (inputs.empty()) fail<ValueError>("inputs is empty; pass at least one array to scan over");
  check_option("input_axes", options.input_axes, inputs.size(), "inputs");
  check_option("input_reverse", options.input_reverse, inputs.size(), "inputs");
  int64_t steps = kUnknown;
  size_t witness = 0;
  for (size_t index = 0; index < inputs.size(); ++index) {
    check_dimensions("an input", inputs[index]);
    arguments.push_back(inputs[index]);
    std::optional<Shape>& slice = arguments.back().shape;
    if (!slice) continue;
    const Shape shape = *slice;
    const int axis = sequence_axis("input_axes", option_for(options.input_axes, index), "input",
                                   index, shape.size());
    slice = shape.slice(0, axis).append(shape.slice(axis + 1, shape.size()));
    if (steps == kUnknown) {
      steps = shape[axis];
      witness = index;
    } else if (shape[axis] != kUnknown && shape[axis] != steps) {
      fail<ValueError>("input ", index, " has ", shape[axis], " steps along axis ", axis,
                       " but input ", witness, " has ", steps, "; they must have the same length");
    }
  }
  return steps;
}

Spec stack(const Spec& emitted, size_t index, int64_t steps, const ScanOptions& options) {
  check_dimensions("an emitted value", emitted);
  if (!emitted.shape) return emitted;
  const Shape& shape = *emitted.shape;
  const int axis = sequence_axis("output_axes", option_for(options.output_axes, index), "output",
                                 index, shape.size() + 1);
  return {shape.slice(0, axis).append(Shape{steps}).append(shape.slice(axis, shape.size())),
          emitted.dtype};
}

/// All that is known of a value which must be after the step as it was before.
Spec require_unchanged(const char* kind, size_t index, int64_t step, const Spec& before,
                       const Spec& after) {
  if (after.dtype != before.dtype) {
    fail<TypeError>(kind, " ", index, " is ", after.dtype, " after step ", step, "; it must stay ",
                    before.dtype);
  }
  if (!before.shape || !after.shape) return before.shape ? before : after;
  const auto merged = merge_shapes(*before.shape, *after.shape);
  if (!merged) {
    fail<ValueError>(kind, " ", index, " has the shape ", *after.shape, " after step ", step,
                     "; it must stay ", *before.shape);
  }
  return {merged, before.dtype};
}

void check_arguments(const char* kind, const ProgramData& program, const std::vector<int>& nodes,
                     const std::vector<Spec>& given) {
  if (given.size() != nodes.size()) {
    fail<ValueError>(kind, "s has ", given.size(), " arrays; the program takes ", nodes.size());
  }
  for (size_t index = 0; index < given.size(); ++index) {
    if (const DType taken = program.nodes[nodes[index]].dtype; given[index].dtype != taken) {
      fail<TypeError>(kind, " ", index, " is ", given[index].dtype, "; the program takes ", taken);
    }
  }
}

std::vector<Spec> infer_nodes(const ProgramData& program, const std::vector<Spec>& arguments,
                              const std::vector<Spec>& captures, EmptyExtreme empty) {
  std::vector<Spec> values;
  values.reserve(program.nodes.size());
  std::vector<PartialShape> operands;
  for (const Node& node : program.nodes) {
    switch (node.role) {
      case Role::State: values.push_back(arguments[node.index]); break;
      case Role::Input: values.push_back(arguments[program.states.size() + node.index]); break;
      case Role::Capture: values.push_back(captures[node.index]); break;
      case Role::Constant: values.push_back(program.constants[node.index].spec()); break;
      case Role::Computed:
        operands.clear();
        for (const int operand : node.operands) operands.push_back(values[operand].shape);
        const Op op = empty == EmptyExtreme::Identity && is_reduction(node.op) ? Op::Sum : node.op;
        values.push_back({result_shape(op, operands, node.attributes), node.dtype});
    }
  }
  return values;
}

}  // namespace

void check_step_results(int64_t step, size_t num_states, const std::vector<Spec>& expected,
                        const std::vector<Spec>& results) {
  const OperatorName name("scan");
  if (results.size() != expected.size()) {
    fail<ValueError>("the body returns ", results.size(), " values at step ", step,
                     "; it must return ", expected.size(), ", as at step 0");
  }
  for (size_t index = 0; index < results.size(); ++index) {
    const bool is_state = index < num_states;
    require_unchanged(is_state ? "state" : "emitted value", is_state ? index : index - num_states,
                      step, expected[index], results[index]);
  }
}

infer::ScanResult infer_fused(const ProgramData& program, const std::vector<Spec>& states,
                              const std::vector<Spec>& inputs, const ScanOptions& options,
                              const std::vector<Spec>& captures, std::vector<Spec>& values,
                              EmptyExtreme empty) {
  const OperatorName name("scan");
  check_arguments("state", program, program.states, states);
  check_arguments("input", program, program.inputs, inputs);
  check_arguments("capture", program, program.captures, captures);
  for (const Spec& capture : captures) check_dimensions("a capture", capture);
  const auto rule = [&](const std::vector<Spec>& arguments) {
    values = infer_nodes(program, arguments, captures, empty);
    std::vector<Spec> results;
    results.reserve(program.new_states.size() + program.emitted.size());
    for (const int node : program.new_states) results.push_back(values[node]);
    for (const int node : program.emitted) results.push_back(values[node]);
    return results;
  };
  return infer::scan(rule, states, inputs, options);
}

infer::ScanResult infer::scan(const ScanBody& body, const std::vector<Spec>& states,
                              const std::vector<Spec>& inputs, const ScanOptions& options) {
  const OperatorName name("scan");
  if (!body) fail<ValueError>("body is empty; pass a function");
  for (const Spec& state : states) check_dimensions("a state", state);
  std::vector<Spec> arguments = states;
  const int64_t steps = slice_inputs(inputs, options, arguments);
  const std::vector<Spec> results = body(arguments);
  if (results.size() < states.size()) {
    fail<ValueError>("the body returns ", results.size(), " values at step 0; it must return ",
                     states.size(), " new states, then what it emits");
  }
  const size_t emitted = results.size() - states.size();
  check_option("output_axes", options.output_axes, emitted, "outputs");
  check_option("output_reverse", options.output_reverse, emitted, "outputs");
  ScanResult result;
  for (size_t index = 0; index < states.size(); ++index) {
    result.states.push_back(require_unchanged("state", index, 0, states[index], results[index]));
  }
  for (size_t index = 0; index < emitted; ++index) {
    result.outputs.push_back(stack(results[states.size() + index], index, steps, options));
  }
  return result;
}

infer::ScanResult infer::scan(const Program& body, const std::vector<Spec>& states,
                              const std::vector<Spec>& inputs, const ScanOptions& options,
                              const std::vector<Spec>& captures) {
  std::vector<Spec> values;
  return infer_fused(body.data(), states, inputs, options, captures, values);
}

}  // namespace keyfold
