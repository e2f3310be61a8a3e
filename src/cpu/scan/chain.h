// The step-by-step loop of a tile that is only a few vectors wide. There a kernel call, and the
// trip of its result through memory, cost far more than its arithmetic. A chain instead keeps the
// last result in registers, and runs each operation as one jump.
#pragma once

#include <span>
#include <vector>

#include "cpu/scan/instructions.h"

namespace keyfold::cpu::interpreter {

/// What a link makes of the last result r and its operands x and y.
enum class LinkOp : uint8_t {
  Call,  ///< Runs the instruction's own kernel, and forgets r.
  Load,  ///< x
  Negative,
  Absolute,
  Sqrt,
  Add,
  Subtract,      ///< r - x
  SubtractFrom,  ///< x - r
  Multiply,
  Divide,      ///< r / x
  DivideInto,  ///< x / r
  Minimum,
  Maximum,
  Less,  ///< r < x, as a mask.
  Greater,
  LessEqual,
  GreaterEqual,
  Select,  ///< r ? x : y
};

/// Each link also stores what it makes as its instruction's result.
struct Link {
  LinkOp op = LinkOp::Call;
  const Instruction* instruction = nullptr;
  int x = 0;  ///< Among the instruction's arrays; y is the next.
};

struct Chain {
  void (*run)(const Chain& chain, int64_t steps) = nullptr;  ///< Null if a chain would not help.
  std::vector<Link> links;
  bool carries_result = false;  ///< Whether the first link loads what the last step ended with.
  int64_t columns = 0;
};

/// The chain points into `loop`.
Chain make_chain(std::span<const Instruction> loop);

/// Null unless the columns fit the registers.
decltype(Chain::run) chain_kernel(DType dtype, int64_t columns);

}  // namespace keyfold::cpu::interpreter
