#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "keyfold/export.h"
#include "keyfold/tensor.h"

namespace keyfold {

/// The operations of a fused body. They follow NumPy's, except that no type is promoted: operands
/// have one type, and the result is rounded to it. Axes may be negative.
/// Stored programs hold these numbers, so a new operation goes at the end.
enum class Op : std::uint8_t {
  // Elementwise, of one operand.
  Cast,  ///< Made by ProgramBuilder::cast. Floats saturate on their way to integers.
  Negative,
  Absolute,
  Sqrt,
  Exp,
  Log,
  Log1p,
  Tanh,
  Sigmoid,
  Floor,
  Ceil,
  Invert,  ///< Like the other bitwise operations, it is logical on Bool.
  // Elementwise, with broadcasting. Integers wrap, and dividing one by zero gives zero.
  Add,
  Subtract,
  Multiply,
  Divide,  ///< Integers truncate.
  FloorDivide,
  Remainder,  ///< With the divisor's sign.
  Power,
  Minimum,
  Maximum,
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  BitwiseAnd,
  BitwiseOr,
  BitwiseXor,
  Where,  ///< Of a Bool condition and two values.
  // Attributes {keepdims, axes...}; without axes, over all. Sums are folds in row-major order.
  Sum,
  Mean,
  Min,
  Max,
  MatMul,  ///< Each element is the fold of its rounded products.
  // Rearrangements.
  Reshape,      ///< {lengths...}; one may be -1, and kSameLength copies that axis's length.
  Transpose,    ///< {axes...}; without any, it reverses them.
  Slice,        ///< {axis, start, stop, step}, clamped as Python does.
  ExpandDims,   ///< {axes of the result...}
  Squeeze,      ///< {axes...}; without any, all of length 1.
  Broadcast,    ///< {lengths...}: the operand broadcast together with that shape.
  Concatenate,  ///< {axis}, of one or more operands.
};

/// Among the lengths of a Reshape, the operand's own length along that axis.
inline constexpr std::int64_t kSameLength = -2;

struct ProgramData;

/// A scan's body that runs natively. Its types are fixed; its ranks and shapes are those of the
/// arrays of each call. It never changes, so threads may share it.
class KEYFOLD_API Program {
 public:
  /// How many arrays of each kind `scan` takes, and how many outputs it stacks.
  int num_states() const;
  int num_inputs() const;
  int num_captures() const;
  int num_outputs() const;

  /// Bytes that this release of keyfold and every later one can read, on any machine.
  std::string serialize() const;
  /// Throws ValueError for bytes that are damaged, or of a later format.
  static Program deserialize(std::string_view bytes);

  /// For keyfold's own use.
  const ProgramData& data() const { return *data_; }

 private:
  friend class ProgramBuilder;
  explicit Program(std::shared_ptr<const ProgramData> data) : data_(std::move(data)) {}

  std::shared_ptr<const ProgramData> data_;
};

/// Builds a Program. A wrong type throws TypeError here; shapes are checked by `scan`.
///
///     ProgramBuilder b;
///     const auto h = b.state(DType::Float32), x = b.input(DType::Float32);
///     const auto next = b.apply(Op::Add, {b.apply(Op::Multiply, {b.constant(0.5F), h}), x});
///     const Program smooth = b.finish({next}, {next});
class KEYFOLD_API ProgramBuilder {
 public:
  /// A value of one step. It means something only to the builder that made it.
  enum class Value : std::int32_t {};

  ProgramBuilder();
  ProgramBuilder(ProgramBuilder&&) noexcept;
  ProgramBuilder& operator=(ProgramBuilder&&) noexcept;
  ~ProgramBuilder();

  /// The next state, the slice of the next input, and the next array that all steps share.
  Value state(DType dtype);
  Value input(DType dtype);
  Value capture(DType dtype);

  /// A copy of `value`, kept in the program.
  Value constant(const Tensor& value);
  template <class T>
  Value constant(T value) {
    return constant(Tensor::borrow(&value, {}, dtype_of<T>()));
  }

  /// The result of `op`. Its entry in Op lists the attributes.
  Value apply(Op op, const std::vector<Value>& operands,
              const std::vector<std::int64_t>& attributes = {});

  /// `value` in another type. Floats round to nearest, and integers wrap.
  Value cast(Value value, DType dtype);
  DType dtype(Value value) const;

  /// Takes one new value for each state, of that state's type. `scan` stacks the `emitted` values
  /// of all steps.
  Program finish(const std::vector<Value>& new_states, const std::vector<Value>& emitted) const;

 private:
  std::unique_ptr<ProgramData> data_;
};

}  // namespace keyfold
