#include "cpu/scan/chain.h"

#include <optional>

namespace keyfold::cpu::interpreter {
namespace {

/// The link for a last result that is the first operand, and for one that is the second.
using Sides = std::array<LinkOp, 2>;

std::optional<Sides> sides_of(Op op) {
  switch (op) {
    case Op::Negative: return Sides{LinkOp::Negative};
    case Op::Absolute: return Sides{LinkOp::Absolute};
    case Op::Sqrt: return Sides{LinkOp::Sqrt};
    case Op::Add: return Sides{LinkOp::Add, LinkOp::Add};
    case Op::Subtract: return Sides{LinkOp::Subtract, LinkOp::SubtractFrom};
    case Op::Multiply: return Sides{LinkOp::Multiply, LinkOp::Multiply};
    case Op::Divide: return Sides{LinkOp::Divide, LinkOp::DivideInto};
    case Op::Minimum: return Sides{LinkOp::Minimum, LinkOp::Minimum};
    case Op::Maximum: return Sides{LinkOp::Maximum, LinkOp::Maximum};
    case Op::Less: return Sides{LinkOp::Less, LinkOp::Greater};
    case Op::LessEqual: return Sides{LinkOp::LessEqual, LinkOp::GreaterEqual};
    default: return std::nullopt;
  }
}

bool can_link(const Instruction& instruction) {
  const MapForm& form = instruction.form;
  const Offsets& strides = instruction.nest.columns.strides;
  // A lone comparison makes bytes, and a broadcast operand has no vector to load.
  return is_float(form.dtype) && sides_of(form.first) && instruction.nest.rows.length == 1 &&
         std::count(strides.begin(), strides.end(), itemsize(form.dtype)) == 1 + form.operands;
}

/// Whether an operand is the result of `writer`, that many steps ago.
bool reads(const Instruction& reader, int array, const Instruction* writer, int64_t steps_ago) {
  return writer != nullptr && reader.slots[array] == writer->slots[0] &&
         reader.advance[array] == writer->advance[0] &&
         reader.offsets[array] + steps_ago * writer->advance[0] == writer->offsets[0];
}

/// `held` is the instruction whose result is in the registers, from this step or the last.
void append(Chain& chain, const Instruction& instruction, const Instruction* held) {
  const MapForm& form = instruction.form;
  const int64_t steps_ago = chain.links.empty() ? 1 : 0;
  const int own = form.operands > 1 && reads(instruction, 2, held, steps_ago) ? 2 : 1;
  const bool is_held = reads(instruction, own, held, steps_ago);
  if (steps_ago == 1) chain.carries_result = is_held;
  if (steps_ago == 1 || !is_held) chain.links.push_back({LinkOp::Load, &instruction, own});
  chain.links.push_back({sides_of(form.first).value()[own - 1], &instruction, 3 - own});
  if (form.operands > 2) {
    chain.links.push_back({form.operands == 3 ? LinkOp::Add : LinkOp::Select, &instruction, 3});
  }
}

}  // namespace

Chain make_chain(std::span<const Instruction> loop) {
  const auto model = std::find_if(loop.begin(), loop.end(), can_link);
  if (model == loop.end()) return {};
  Chain chain = {.columns = model->nest.columns.length};
  chain.run = chain_kernel(model->form.dtype, chain.columns);
  if (chain.run == nullptr) return {};
  const auto fits = [&](const Instruction& instruction) {
    return can_link(instruction) && instruction.form.dtype == model->form.dtype &&
           instruction.nest.columns.length == chain.columns;
  };
  const Instruction* last = &loop.back();
  for (const Instruction& instruction : loop) {
    if (fits(instruction)) {
      append(chain, instruction, fits(*last) ? last : nullptr);
    } else {
      chain.links.push_back({LinkOp::Call, &instruction});
    }
    last = &instruction;
  }
  return chain;
}

}  // namespace keyfold::cpu::interpreter
