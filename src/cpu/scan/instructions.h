// One kernel call with its loops and addresses.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "core/scan/scan.h"
#include "cpu/runtime/prefetch.h"
#include "cpu/scan/kernels.h"

namespace keyfold::cpu::interpreter {

/// A value's layout, from an address that a table of slots gives at run time.
struct Place : StepLayout {
  int slot = 0;
  DType dtype = DType::Float32;
};

/// In the order in which they run. Those from Before to Carry repeat for each block.
enum Stage : uint8_t { kSetup, kBefore, kLoop, kAfter, kCarry, kFinish, kStageCount };

/// What an elementwise instruction computes. With three operands it then adds the third; with four,
/// it then chooses between the last two.
struct MapForm {
  Op first = Op::Cast;
  int operands = 0;
  DType dtype = DType::Bool;  ///< The result's.
};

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
  MapForm form;

  /// The columns, the rows, then the outer loops.
  Loop& loop(int index) {
    return index == 0 ? nest.columns : index == 1 ? nest.rows : outer[index - 2];
  }
};

/// The loops over `places`, the result first, with their axes nested as in `order`. Axes are merged
/// where all strides allow, and those along which the result does not move are left out.
Instruction make_instruction(Stage stage, std::span<const Place> places, const Shape& order);

void run_with_outer_loops(const Instruction& instruction, int64_t step);

/// What one run of it costs, as a Checkpoint counts.
double work_of(const Instruction& instruction);

/// Does what run_at does, in pieces, and passes the checkpoint after each.
void run_in_pieces(const Instruction& instruction, int64_t step, Checkpoint& checkpoint);

inline void run_at(const Instruction& instruction, int64_t step) {
  const auto& base = instruction.addresses;
  const Offsets& advance = instruction.advance;
  if (!instruction.outer.empty()) {
    return run_with_outer_loops(instruction, step);
  }
  instruction.kernel(instruction.nest, base[0] + step * advance[0], base[1] + step * advance[1],
                     base[2] + step * advance[2], base[3] + step * advance[3],
                     base[4] + step * advance[4]);
}

}  // namespace keyfold::cpu::interpreter
