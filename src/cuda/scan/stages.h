// A fused scan as a series of elementwise ones. What is not elementwise runs between those, for all
// steps at once, so it must not lie between a state and its new value.
#pragma once

#include <vector>

#include "core/scan/scan.h"

namespace keyfold::cuda {

/// Whether a thread needs more than its own element of each operand.
inline bool is_gathered(const StepNode& node) {
  return node.role == Role::Computed && !is_elementwise(node.op) && node.op != Op::Broadcast;
}

/// The node whose elements `id` shows: `id` itself, unless it is a view.
int base_of(const Scan& scan, int id);

/// Whether the node lies in the GPU's memory before any kernel runs. A single constant does not.
bool is_array(const StepNode& node);

/// The first stage whose kernels can use each node. Throws TypeError if there is no such order.
std::vector<int> find_stages(const Scan& scan);

/// Marks those nodes and all that they are computed from, in this step or an earlier one.
std::vector<bool> mark_sources(const Scan& scan, std::vector<int> pending);

}  // namespace keyfold::cuda
