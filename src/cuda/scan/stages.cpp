#include "cuda/scan/stages.h"

#include "core/arrays/layout.h"

namespace keyfold::cuda {
namespace {

int earliest_stage(const Scan& scan, const std::vector<int>& stages, const StepNode& node) {
  if (node.role == Role::State) return stages[scan.new_states[node.index].node];
  int stage = 0;
  for (const int operand : node.operands) {
    const StepNode& base = scan.nodes[base_of(scan, operand)];
    const bool waits_for_kernel = is_gathered(node) && !is_gathered(base) && !is_array(base);
    stage = std::max(stage, waits_for_kernel ? stages[base_of(scan, operand)] + 1 : 0);
    stage = std::max(stage, stages[operand]);
  }
  return stage;
}

}  // namespace

int base_of(const Scan& scan, int id) {
  while (scan.nodes[id].role == Role::Computed && is_view(scan.nodes[id].op)) {
    id = scan.nodes[id].operands[0];
  }
  return id;
}

bool is_array(const StepNode& node) {
  return node.role == Role::Input || node.role == Role::Capture ||
         (node.role == Role::Constant && element_count(node.shape) != 1);
}

std::vector<int> find_stages(const Scan& scan) {
  std::vector<int> stages(scan.nodes.size());
  for (size_t pass = 0;; ++pass) {
    bool is_settled = true;
    for (size_t id = 0; id < stages.size(); ++id) {
      const StepNode& node = scan.nodes[id];
      const int stage = earliest_stage(scan, stages, node);
      if (stage == stages[id]) continue;
      stages[id] = stage;
      is_settled = false;
      // Each pass follows one more state to its new value, so only a circle takes more of them.
      if (pass > scan.states.size() && is_gathered(node) && mark_sources(scan, node.operands)[id]) {
        fail<TypeError>("cannot compile ", name(node.op), " for a GPU, where a state must become ",
                        "its new value elementwise; leave the body unfused, or move the arrays to ",
                        "the CPU");
      }
    }
    if (is_settled) return stages;
  }
}

std::vector<bool> mark_sources(const Scan& scan, std::vector<int> pending) {
  std::vector<bool> marked(scan.nodes.size());
  while (!pending.empty()) {
    const int id = pending.back();
    pending.pop_back();
    if (marked[id]) continue;
    marked[id] = true;
    const StepNode& node = scan.nodes[id];
    if (node.role == Role::State) pending.push_back(scan.new_states[node.index].node);
    pending.insert(pending.end(), node.operands.begin(), node.operands.end());
  }
  return marked;
}

}  // namespace keyfold::cuda
