#include "ops/scan/scan.h"

#include "core/arrays/layout.h"
#include "ops/call.h"
#include "ops/scan/program_lower.h"
#include "ops/scan/scan_rules.h"

namespace keyfold {
namespace {

using Tensors = std::vector<Tensor>;

std::vector<Spec> specs_of(const Tensors& tensors) {
  std::vector<Spec> specs;
  specs.reserve(tensors.size());
  for (const Tensor& tensor : tensors) specs.push_back(tensor.spec());
  return specs;
}

void check_devices(const Tensors& states, const Tensors& inputs, const Tensors& captures = {}) {
  if (inputs.empty()) return;  // The rule refuses that.
  const Call call("scan", "input 0", inputs[0]);
  for (const Tensor& state : states) call.check("a state", state);
  for (const Tensor& input : inputs) call.check("an input", input);
  for (const Tensor& capture : captures) call.check("a captured array", capture);
}

Tensors allocate_all(const std::vector<Spec>& specs, Device device) {
  Tensors tensors;
  tensors.reserve(specs.size());
  for (const Spec& spec : specs) {
    tensors.push_back(Tensor::empty(spec.shape.value(), spec.dtype, device));
  }
  return tensors;
}

Tensors all_aligned(Tensors tensors) {
  for (Tensor& tensor : tensors) tensor = aligned(tensor);
  return tensors;
}

/// Views whose axis 0 runs through the steps in order.
Tensors by_step(Tensors sequences, const OneOrEach<int64_t>& axes, const OneOrEach<bool>& reverse) {
  for (size_t index = 0; index < sequences.size(); ++index) {
    Tensor& sequence = sequences[index];
    const int64_t axis = (option_for(axes, index) + sequence.rank()) % sequence.rank();
    sequence = with_axis_first(sequence, axis);
    if (option_for(reverse, index)) sequence = flip(sequence, 0);
  }
  return sequences;
}

Tensor zero_slice(const Tensor& sequence) {
  return backend_for(sequence.device()).filled(without_axis(sequence.shape(), 0), sequence.dtype());
}

Tensors clones(Tensors tensors) {
  for (Tensor& tensor : tensors) tensor = clone(tensor);
  return tensors;
}

/// Calls the body, and refuses results that cannot be copied to the outputs.
Tensors call_body(const ScanBody& body, Tensors arguments, const Tensors& sequences, int64_t step) {
  for (const Tensor& sequence : sequences) {
    arguments.push_back(sequence.shape()[0] == 0 ? zero_slice(sequence) : slice_at(sequence, step));
  }
  Tensors results = body(arguments);
  const Device device = sequences[0].device();
  for (size_t index = 0; index < results.size(); ++index) {
    if (!results[index].has_storage()) {
      fail<ValueError>("result ", index, " of step ", step, " has no storage; return an array");
    }
    if (results[index].device() != device) {
      fail<TypeError>("result ", index, " of step ", step, " is on ", results[index].device(),
                      "; it must be on ", device, ", as the inputs are");
    }
  }
  return results;
}

}  // namespace

ScanResult scan(const ScanBody& body, const Tensors& states, const Tensors& inputs,
                const ScanOptions& options) {
  // No Call stays open: the body runs in the caller's floating-point mode.
  const OperatorName name("scan");
  if (!body) fail<ValueError>("body is empty; pass a function");
  check_devices(states, inputs);
  Tensors sequences;
  Tensors results;
  const auto first_step = [&](const std::vector<Spec>&) {
    sequences = by_step(inputs, options.input_axes, options.input_reverse);
    results = call_body(body, clones(states), sequences, 0);
    return specs_of(results);
  };
  const auto specs = infer::scan(first_step, specs_of(states), specs_of(inputs), options);
  const std::vector<Spec> expected = specs_of(results);
  const Device device = inputs[0].device();
  const Tensors outputs = allocate_all(specs.outputs, device);
  const Tensors targets = by_step(outputs, options.output_axes, options.output_reverse);
  const int64_t steps = sequences[0].shape()[0];
  for (int64_t step = 0; step < steps; ++step) {
    if (step > 0) {
      results = call_body(body, std::move(results), sequences, step);
      check_step_results(step, states.size(), expected, specs_of(results));
    }
    for (size_t index = 0; index < targets.size(); ++index) {
      backend_for(device).copy(results[states.size() + index], slice_at(targets[index], step));
    }
    results.resize(states.size());
  }
  // A state may be a view of an input.
  return {clones(steps == 0 ? states : results), outputs};
}

ScanResult scan(const Program& body, const Tensors& states, const Tensors& inputs,
                const ScanOptions& options, const Tensors& captures) {
  return FusedScan(body, states, inputs, options, captures).run();
}

FusedScan::FusedScan(Program body, Tensors states, Tensors inputs, ScanOptions options,
                     Tensors captures, EmptyExtreme empty)
    : body_(std::move(body)),
      states_(std::move(states)),
      inputs_(std::move(inputs)),
      captures_(std::move(captures)),
      options_(std::move(options)) {
  check_devices(states_, inputs_, captures_);
  specs_ = infer_fused(body_.data(), specs_of(states_), specs_of(inputs_), options_,
                       specs_of(captures_), values_, empty);
}

ScanResult FusedScan::run(const std::function<void()>& poll) const {
  const OperatorName name("scan");
  const Device device = inputs_[0].device();
  ScanResult result = {allocate_all(specs_.states, device), allocate_all(specs_.outputs, device)};
  run_into(result, poll);
  return result;
}

void FusedScan::run_into(const ScanResult& out, const std::function<void()>& poll) const {
  const Call call("scan", "input 0", inputs_[0]);
  const ScanArrays arrays = {
      all_aligned(states_),
      by_step(all_aligned(inputs_), options_.input_axes, options_.input_reverse),
      all_aligned(captures_),
      {out.states, by_step(out.outputs, options_.output_axes, options_.output_reverse)}};
  const bool has_steps = arrays.inputs[0].shape()[0] > 0;
  for (size_t index = 0; index < states_.size(); ++index) {
    if (!has_steps || passes_through(body_.data(), index)) {
      call.backend().copy(states_[index], out.states[index]);
    }
  }
  if (!has_steps) return;
  Scan lowered = lower(body_.data(), values_, arrays);
  lowered.poll = poll;
  call.backend().scan(lowered);
}

}  // namespace keyfold
