// The kernel calls that take one tile through a block of steps.
#pragma once

#include <array>
#include <vector>

#include "cpu/scan/chain.h"
#include "cpu/scan/tiling.h"

namespace keyfold::cpu::interpreter {

/// The table of slots starts with a slot for each node, of which sources use theirs. Then come the
/// final states, the outputs and the scratch buffers.
inline int final_state_slot(const Scan& scan, size_t index) {
  return static_cast<int>(scan.nodes.size() + index);
}
inline int output_slot(const Scan& scan, size_t index) {
  return final_state_slot(scan, scan.new_states.size() + index);
}
inline int first_buffer_slot(const Scan& scan) { return output_slot(scan, scan.outputs.size()); }

/// A source's array, as the interpreter reads it: a state is kept in its final value.
const Tensor& source_array(const Scan& scan, const StepNode& node);

struct Schedule {
  std::array<std::vector<Instruction>, kStageCount> stages;
  Chain chain;  ///< A faster way through stages[kLoop], perhaps. It points there, so do not copy.
  std::vector<int64_t> buffer_offsets;
  int64_t scratch_bytes = 0;
};

/// Gives each buffer its offset; those whose lives do not overlap share memory.
void place_buffers(Schedule& schedule, int first_slot, const std::vector<int64_t>& sizes);

Schedule make_schedule(const Scan& scan, const Analysis& analysis, const Tiling& tiling,
                       const PerChannel& tile);

}  // namespace keyfold::cpu::interpreter
