// A fused body bound to the arrays of one scan.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/scan/program.h"

namespace keyfold {

/// A node with its shape, in fewer forms than a program's:
/// - Elementwise operands have the result's shape. Greater and GreaterEqual do not occur.
/// - Arithmetic is in Int32, Int64, UInt64, Float32, Float64 or a complex type, and logic may be in
///   Bool; other types only meet Cast, Where and rearrangements.
/// - Sum, Min and Max remove one axis, {axis}. Sum may have two operands of one shape, and then
///   folds their products. MatMul is such a Sum.
/// - Transpose has all its axes, Slice is {axis, first, step}, Concatenate is {axis}, and Reshape
///   and Broadcast need only their shape. No axis is negative. Mean, ExpandDims and Squeeze are
///   gone.
struct StepNode : Node {
  Shape shape;
};

/// A node, and the tensor that receives it.
struct StepResult {
  int node = 0;
  Tensor to;
};

/// There is at least one step. Every node leads to a result, and the results overlap nothing.
struct Scan {
  int64_t steps = 0;
  std::vector<StepNode> nodes;
  std::vector<Tensor> states;  ///< Initial values. A state that never changes is a capture.
  std::vector<Tensor> inputs;  ///< Axis 0 is the step.
  std::vector<Tensor> captures;
  std::vector<Tensor> constants;       ///< Contiguous, and on the CPU whatever the device.
  std::vector<StepResult> new_states;  ///< One for each state, with its contiguous final value.
  std::vector<StepResult> outputs;     ///< Axis 0 is the step.
  /// If set, to be called now and then on the calling thread. It may throw.
  std::function<void()> poll;
};

/// Where a node's elements lie at each step, in bytes from some base. Axis 0 is the step.
struct StepLayout {
  int64_t offset = 0;
  Shape shape;
  Strides strides;
};

/// Of a tensor whose axis 0 is the step, and of one that is the same at every step.
StepLayout stepped_layout(const Tensor& tensor);
StepLayout fixed_layout(const Tensor& tensor, int64_t steps);

/// A view's layout, given its operand's. A Reshape has none if it needs a copy.
std::optional<StepLayout> view_layout(const StepNode& view, const StepLayout& operand);

/// One position along axis 0.
Tensor slice_at(const Tensor& sequence, int64_t step);

}  // namespace keyfold
