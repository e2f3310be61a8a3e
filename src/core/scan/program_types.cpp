// What each operation is called, and what it takes.
#include "core/scan/program.h"

namespace keyfold {
namespace {

constexpr unsigned bit(Kind kind) { return 1U << static_cast<unsigned>(kind); }
constexpr unsigned kFloats = bit(Kind::Float);
constexpr unsigned kReals = bit(Kind::Integer) | kFloats;
constexpr unsigned kNumbers = kReals | bit(Kind::Complex);
constexpr unsigned kOrdered = bit(Kind::Bool) | kReals;
constexpr unsigned kBits = bit(Kind::Bool) | bit(Kind::Integer);
constexpr unsigned kAll = kOrdered | kNumbers;
constexpr size_t kAnyCount = 0;

struct Signature {
  std::string_view name;
  size_t operands;
  unsigned kinds;
  size_t min_attributes = 0;
  size_t max_attributes = 0;
};

// In the order of Op.
constexpr std::array<Signature, kOpCount> kSignatures = {{
    {"cast", 1, kAll},
    {"negative", 1, kNumbers},
    {"absolute", 1, kReals},
    {"sqrt", 1, kFloats},
    {"exp", 1, kFloats},
    {"log", 1, kFloats},
    {"log1p", 1, kFloats},
    {"tanh", 1, kFloats},
    {"sigmoid", 1, kFloats},
    {"floor", 1, kFloats},
    {"ceil", 1, kFloats},
    {"invert", 1, kBits},
    {"add", 2, kNumbers},
    {"subtract", 2, kNumbers},
    {"multiply", 2, kNumbers},
    {"divide", 2, kReals},
    {"floor_divide", 2, kReals},
    {"remainder", 2, kReals},
    {"power", 2, kReals},
    {"minimum", 2, kOrdered},
    {"maximum", 2, kOrdered},
    {"equal", 2, kAll},
    {"not_equal", 2, kAll},
    {"less", 2, kOrdered},
    {"less_equal", 2, kOrdered},
    {"greater", 2, kOrdered},
    {"greater_equal", 2, kOrdered},
    {"bitwise_and", 2, kBits},
    {"bitwise_or", 2, kBits},
    {"bitwise_xor", 2, kBits},
    {"where", 3, kAll},
    {"sum", 1, kNumbers, 1, 1 + kMaxRank},
    {"mean", 1, kFloats, 1, 1 + kMaxRank},
    {"min", 1, kOrdered, 1, 1 + kMaxRank},
    {"max", 1, kOrdered, 1, 1 + kMaxRank},
    {"matmul", 2, kNumbers},
    {"reshape", 1, kAll, 0, kMaxRank},
    {"transpose", 1, kAll, 0, kMaxRank},
    {"slice", 1, kAll, 4, 4},
    {"expand_dims", 1, kAll, 0, kMaxRank},
    {"squeeze", 1, kAll, 0, kMaxRank},
    {"broadcast", 1, kAll, 0, kMaxRank},
    {"concatenate", kAnyCount, kAll, 1, 1},
}};

const Signature& signature_of(Op op) {
  const auto number = static_cast<int>(op);
  if (number >= kOpCount) fail<ValueError>("op is ", number, "; use a member of keyfold::Op");
  return kSignatures[number];
}

void check_counts(const Signature& signature, size_t operands, size_t attributes) {
  if (operands == 0) fail<ValueError>(signature.name, " has no operands; give it at least one");
  if (signature.operands != kAnyCount && operands != signature.operands) {
    fail<ValueError>(signature.name, " has ", operands, " operands; give it ", signature.operands);
  }
  if (attributes < signature.min_attributes || attributes > signature.max_attributes) {
    fail<ValueError>(signature.name, " has ", attributes, " attributes; give it from ",
                     signature.min_attributes, " to ", signature.max_attributes);
  }
}

std::string kind_names(unsigned kinds) {
  constexpr std::array kNames = {"bool", "an integer type", "a float type", "a complex type"};
  std::string names;
  for (size_t kind = 0; kind < kNames.size(); ++kind) {
    if ((kinds >> kind & 1) != 0) names += join_text(names.empty() ? "" : " or ", kNames[kind]);
  }
  return names;
}

}  // namespace

std::string_view name(Op op) { return signature_of(op).name; }

Op parse_op(std::string_view text) {
  for (int number = 0; number < kOpCount; ++number) {
    if (kSignatures[number].name == text) return static_cast<Op>(number);
  }
  fail<ValueError>("op is \"", text, "\", which is not an operation of a fused body");
}

DType result_dtype(Op op, std::span<const DType> operands, std::span<const int64_t> attributes) {
  const Signature& signature = signature_of(op);
  check_counts(signature, operands.size(), attributes.size());
  if (op == Op::Where) {
    if (operands[0] != DType::Bool) {
      fail<TypeError>("the condition of where is ", operands[0], "; it must be bool");
    }
    operands = operands.subspan(1);
  }
  const DType dtype = operands[0];
  for (const DType other : operands) {
    if (other != dtype) {
      fail<TypeError>("cannot compile ", signature.name, " of ", dtype, " and ", other,
                      "; cast them to one type");
    }
  }
  if ((signature.kinds & bit(kind_of(dtype))) == 0) {
    fail<TypeError>("cannot compile ", signature.name, " of ", dtype, "; it takes ",
                    kind_names(signature.kinds));
  }
  return is_comparison(op) ? DType::Bool : dtype;
}

}  // namespace keyfold
