// Runs a fused scan stage by stage. Most have only one, which is one kernel for each shape.
#include "core/arrays/layout.h"
#include "cuda/kernels.h"
#include "cuda/scan/folds.h"
#include "cuda/scan/source.h"
#include "cuda/scan/stages.h"

namespace keyfold::cuda {
namespace {

class StagedScan {
 public:
  StagedScan(const Queue& queue, const Scan& scan)
      : queue_(queue),
        scan_(scan),
        stages_(find_stages(scan)),
        varies_(scan.nodes.size()),
        stored_(scan.nodes.size()) {
    for (int id = 0; id < node_count(); ++id) {
      const StepNode& node = scan.nodes[id];
      varies_[id] = node.role == Role::State || node.role == Role::Input ||
                    std::any_of(node.operands.begin(), node.operands.end(),
                                [&](int operand) { return varies_[operand]; });
      if (is_array(node)) stored_[id] = source(node);
    }
  }

  void run() {
    const int last = *std::max_element(stages_.begin(), stages_.end());
    for (int stage = 0; stage <= last; ++stage) {
      if (stage > 0) store_operands(stage);
      for (int id = 0; id < node_count(); ++id) {
        if (stages_[id] == stage && is_gathered(scan_.nodes[id])) gather(id);
      }
    }
    run_kernels(scan_.outputs, scan_.steps, true);
  }

 private:
  int node_count() const { return static_cast<int>(scan_.nodes.size()); }
  int64_t steps_of(int id) const { return varies_[id] ? scan_.steps : 1; }

  static Tensor repeated(const Tensor& tensor, int64_t steps) {
    const StepLayout layout = fixed_layout(tensor, steps);
    return tensor.view(layout.shape, layout.strides, 0);
  }

  Tensor source(const StepNode& node) const {
    if (node.role == Role::Input) return scan_.inputs[node.index];
    if (node.role == Role::Capture) return repeated(scan_.captures[node.index], 1);
    const Tensor& constant = scan_.constants[node.index];
    const Tensor moved = queue_.temporary(constant.shape(), constant.dtype());
    queue_.copy_and_wait(constant.data(), moved.data(), moved.size() * itemsize(moved.dtype()));
    return repeated(moved, 1);
  }

  const Tensor& allocate(int id) {
    const StepNode& node = scan_.nodes[id];
    stored_[id] = queue_.temporary(Shape{steps_of(id)}.append(node.shape), node.dtype);
    return stored_[id];
  }

  /// A node at each of its steps. Its base has been stored.
  const Tensor& array(int id) {
    const StepNode& node = scan_.nodes[id];
    if (stored_[id].has_storage()) return stored_[id];
    if (element_count(node.shape) == 0) return allocate(id);
    const Tensor& from = array(node.operands[0]);
    if (const auto layout = view_layout(node, stepped_layout(from))) {
      stored_[id] = from.view(layout->shape, layout->strides, layout->offset);
    } else {
      copy(queue_, from, view_as(allocate(id), from.shape()).value());
    }
    return stored_[id];
  }

  void gather(int id) {
    const StepNode& node = scan_.nodes[id];
    if (is_view(node.op)) {
      array(id);
      return;
    }
    std::vector<Tensor> operands;
    for (const int operand : node.operands) {
      const Tensor& own = array(operand);
      operands.push_back(varies_[operand] ? own : repeated(slice_at(own, 0), steps_of(id)));
    }
    const Tensor& to = allocate(id);
    const auto axis = static_cast<int>(1 + node.attributes[0]);
    if (node.op != Op::Concatenate) return fold_axis(queue_, node.op, operands, axis, to);
    int64_t first = 0;
    for (const Tensor& part : operands) {
      if (part.size() > 0) copy(queue_, part, narrow(to, axis, first, part.shape()[axis]));
      first += part.shape()[axis];
    }
  }

  /// Stores what the gathered nodes of a stage read.
  void store_operands(int stage) {
    std::array<std::vector<StepResult>, 2> by_variation;
    for (int id = 0; id < node_count(); ++id) {
      if (stages_[id] != stage || !is_gathered(scan_.nodes[id])) continue;
      for (const int operand : scan_.nodes[id].operands) {
        const int base = base_of(scan_, operand);
        if (stored_[base].has_storage() || is_gathered(scan_.nodes[base])) continue;
        by_variation[varies_[base] ? 1 : 0].push_back({base, allocate(base)});
      }
    }
    run_kernels(by_variation[0], 1, false);
    run_kernels(by_variation[1], scan_.steps, false);
  }

  /// Every state that the outputs need runs from its start. The last kernels store the states too.
  void run_kernels(std::vector<StepResult> outputs, int64_t steps, bool is_last) const {
    Scan part = {.steps = steps, .nodes = scan_.nodes, .constants = scan_.constants};
    part.outputs = std::move(outputs);
    part.states = scan_.states;
    for (const StepResult& state : scan_.new_states) {
      part.new_states.push_back({state.node, is_last ? state.to : Tensor()});
    }
    for (int id = 0; id < node_count(); ++id) {
      StepNode& node = part.nodes[id];
      if (!stored_[id].has_storage() || !(is_array(node) || is_gathered(node))) continue;
      std::vector<Tensor>& arrays = varies_[id] ? part.inputs : part.captures;
      node = {
          {varies_[id] ? Role::Input : Role::Capture, node.dtype, static_cast<int>(arrays.size())},
          node.shape};
      arrays.push_back(varies_[id] ? stored_[id] : slice_at(stored_[id], 0));
    }
    run_elementwise(queue_, part);
  }

  const Queue& queue_;
  const Scan& scan_;
  std::vector<int> stages_;
  std::vector<bool> varies_;
  std::vector<Tensor> stored_;  ///< Axis 0 is the step, of length 1 for a node that does not vary.
};

}  // namespace

void scan(const Queue& queue, const Scan& scan) {
  if (!scan.nodes.empty()) StagedScan(queue, scan).run();
}

}  // namespace keyfold::cuda
