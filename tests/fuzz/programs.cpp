// Stored scan programs: a random one is damaged, given a right checksum, loaded and run.
#include "choices.h"

namespace keyfold::fuzz {
namespace {

using Value = ProgramBuilder::Value;

Value add_random_value(Choices& choose, ProgramBuilder& builder, const std::vector<Value>& values) {
  const Op op = choose.up_to(Op::Concatenate);
  std::vector<Value> operands(1 + choose.below(3));
  for (Value& operand : operands) operand = values[choose.below(static_cast<int>(values.size()))];
  std::vector<int64_t> attributes(op >= Op::Sum ? choose.below(5) : 0);
  for (int64_t& attribute : attributes) attribute = choose.number();
  return op == Op::Cast ? builder.cast(operands[0], choose.up_to(DType::Complex128))
                        : builder.apply(op, operands, attributes);
}

std::string random_program(Choices& choose, DType dtype) {
  ProgramBuilder builder;
  std::vector<Value> values = {builder.state(dtype), builder.input(dtype), builder.capture(dtype),
                               builder.constant(choose.tensor(choose.shape(), dtype))};
  for (int count = choose.below(7); count > 0; --count) {
    values.push_back(add_random_value(choose, builder, values));
  }
  const Value next = values[choose.below(static_cast<int>(values.size()))];
  return builder.finish({next}, {values.back()}).serialize();
}

void set_word(std::string& bytes, size_t index, int64_t word) {
  memcpy(&bytes[8 * index], &word, 8);
}

void damage(Choices& choose, std::string& bytes) {
  for (int count = choose.below(4); count > 0; --count) {
    const size_t index = choose.below(static_cast<int>(bytes.size() / 8));
    set_word(bytes, index, choose.flag() ? choose.below(50) : choose.number());
  }
  if (choose.below(8) == 7) bytes.resize(8 + 8 * choose.below(static_cast<int>(bytes.size() / 8)));
  uint64_t hash = 0xcbf29ce484222325;
  for (size_t i = 0; i + 8 < bytes.size(); ++i) {
    hash = (hash ^ static_cast<uint8_t>(bytes[i])) * 0x100000001b3;
  }
  set_word(bytes, bytes.size() / 8 - 1, static_cast<int64_t>(hash));
}

}  // namespace

void load_program(Choices& choose) {
  const DType dtype = choose.up_to(DType::Complex128);
  std::string bytes = random_program(choose, dtype);
  damage(choose, bytes);
  const Program program = Program::deserialize(bytes);

  const Tensor state = choose.tensor(choose.shape(), dtype);
  const Tensor input = choose.like({Shape{choose.below(4)}.append(state.shape()), dtype});
  const ScanOptions options = {choose.number(), choose.flag(), choose.number(), choose.flag()};
  scan(program, {state}, {input}, options, {choose.like(state.spec())});
}

}  // namespace keyfold::fuzz
