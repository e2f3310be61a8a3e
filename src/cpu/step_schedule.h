// The kernel calls that take one tile through a block of steps.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "cpu/step_kernels.h"
#include "cpu/step_tiling.h"

namespace keyfold::cpu::fused {

/// A value's layout, from an address that a table of slots gives at run time.
struct Place : StepLayout {
  int slot = 0;
  DType dtype = DType::Float32;
};

/// The table starts with a slot for each node, of which sources use theirs. Then come the final
/// states, the outputs and the scratch buffers.
inline int final_state_slot(const Step& step, size_t index) {
  return static_cast<int>(step.nodes.size() + index);
}
inline int output_slot(const Step& step, size_t index) {
  return final_state_slot(step, step.new_states.size() + index);
}
inline int first_buffer_slot(const Step& step) { return output_slot(step, step.outputs.size()); }

/// A source's array, as the interpreter reads it: a state is kept in its final value.
const Tensor& source_array(const Step& step, const StepNode& node);

/// In the order in which they run. Those from Before to Carry repeat for each block.
enum Stage : uint8_t { kSetup, kBefore, kLoop, kAfter, kCarry, kFinish, kStageCount };

struct Instruction {
  Kernel kernel = nullptr;
  std::array<std::byte*, kMaxArrays> addresses = {};  ///< Set for each block.
  Offsets advance = {};  ///< From one step to the next, in kLoop and kCarry.
  Nest nest;
  std::vector<Loop> outer;  ///< Around the rows, from the innermost.
  std::array<int, kMaxArrays> slots = {};
  Offsets offsets = {};
  int step_loop = -1;    ///< The loop that grows with a block's steps, if any.
  int64_t per_step = 0;  ///< Its length for one step.
  bool is_fold = false;

  /// The columns, the rows, then the outer loops.
  Loop& loop(int index) {
    return index == 0 ? nest.columns : index == 1 ? nest.rows : outer[index - 2];
  }
};

/// The loops over `places`, the result first, with their axes nested as in `order`. Axes are merged
/// where all strides allow, and those along which the result does not move are left out.
Instruction make_instruction(Stage stage, std::span<const Place> places, const Shape& order);

struct Schedule {
  std::array<std::vector<Instruction>, kStageCount> stages;
  std::vector<int64_t> buffer_offsets;
  int64_t scratch_bytes = 0;
};

/// Gives each buffer its offset; those whose lives do not overlap share memory.
void place_buffers(Schedule& schedule, int first_slot, const std::vector<int64_t>& sizes);

Schedule make_schedule(const Step& step, const Analysis& analysis, const Tiling& tiling,
                       const PerChannel& tile);

}  // namespace keyfold::cpu::fused
