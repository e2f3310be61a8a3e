// The nodes of a fused body, and the rules that give them types and shapes.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/arrays/dtypes.h"
#include "keyfold/program.h"

namespace keyfold {

/// Stored programs hold these numbers.
enum class Role : uint8_t { State, Input, Capture, Constant, Computed };

struct Node {
  Role role = Role::Computed;
  DType dtype = DType::Float32;
  int index = 0;  ///< Its place among the nodes of its role, unless it is computed.
  Op op = Op::Cast;
  std::vector<int> operands;  ///< Earlier nodes.
  std::vector<int64_t> attributes;
};

struct ProgramData {
  std::vector<Node> nodes;
  std::vector<int> states;  ///< The nodes of each role.
  std::vector<int> inputs;
  std::vector<int> captures;
  std::vector<Tensor> constants;  ///< Contiguous, on the CPU.
  std::vector<int> new_states;
  std::vector<int> emitted;
};

inline constexpr int kOpCount = static_cast<int>(Op::Concatenate) + 1;

constexpr bool is_elementwise(Op op) { return op <= Op::Where; }
constexpr bool is_comparison(Op op) { return op >= Op::Equal && op <= Op::GreaterEqual; }
constexpr bool is_bitwise(Op op) {
  return op == Op::Invert || (op >= Op::BitwiseAnd && op <= Op::BitwiseXor);
}
constexpr bool is_reduction(Op op) { return op >= Op::Sum && op <= Op::Max; }
/// Whether the result is its operand's elements, found in another way.
constexpr bool is_view(Op op) { return op >= Op::Reshape && op <= Op::Broadcast; }

/// "floor_divide", and back. An elementwise operation's name is that of its function in
/// core/scan/elementwise.h.
KEYFOLD_API std::string_view name(Op op);
KEYFOLD_API Op parse_op(std::string_view text);

/// The type of any result but a cast's. Also checks how many operands and attributes there are.
DType result_dtype(Op op, std::span<const DType> operands, std::span<const int64_t> attributes);

using PartialShape = std::optional<Shape>;

/// For operands and attributes that `result_dtype` accepts. Dimensions and ranks may be unknown.
KEYFOLD_API PartialShape result_shape(Op op, std::span<const PartialShape> operands,
                                      std::span<const int64_t> attributes);

/// The axes counted from 0, in the order given. Refuses one that is out of range or repeated.
Shape distinct_axes(Op op, std::span<const int64_t> axes, int rank);

/// The axes that a reduction's attributes name, ascending.
Shape reduced_axes(Op op, std::span<const int64_t> attributes, int rank);

/// A transpose's attributes in full.
Shape permutation(std::span<const int64_t> attributes, int rank);

/// What a slice's attributes select from an axis of that length.
struct Selection {
  int64_t first;
  int64_t count;
  int64_t step;
};
Selection select(std::span<const int64_t> attributes, int64_t length);

inline bool contains(const Shape& axes, int64_t axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

/// Marks every node that a marked one is computed from.
template <class Nodes>
void mark_ancestors(const Nodes& nodes, std::vector<bool>& marked) {
  for (size_t id = nodes.size(); id-- > 0;) {
    if (!marked[id]) continue;
    for (const int operand : nodes[id].operands) marked[operand] = true;
  }
}

}  // namespace keyfold
