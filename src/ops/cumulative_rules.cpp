// The shape and type rule of `cumulative`.
#include "core/arrays/layout.h"
#include "keyfold/cumulative.h"
#include "ops/rules.h"

namespace keyfold {
namespace {

/// Checks an array that converts to the result's type and broadcasts to `shape`, which `source`
/// explains in the error. Returns all that the two tell of that shape.
std::optional<Shape> merge_operand(const char* argument, const Spec& operand, DType result,
                                   const std::optional<Shape>& shape, const char* source) {
  check_arithmetic(argument, operand.dtype);
  if (kind_of(operand.dtype) > kind_of(result)) {
    fail<TypeError>(argument, " is ", operand.dtype, " but the result is ", result,
                    "; convert x to ", operand.dtype, ", or pass that as dtype");
  }
  return require_broadcast(argument, operand, shape, source);
}

void merge_decay(const Spec& decay, Reduce reduce, Spec& result) {
  if (reduce != Reduce::Sum) {
    fail<ValueError>("decay is given but reduce is ", reduce, "; only \"sum\" takes a decay");
  }
  result.shape = merge_operand("decay", decay, result.dtype, result.shape, "the shape of x");
}

void merge_initial(const Spec& initial, int axis, Spec& result) {
  std::optional<Shape> others;
  if (result.shape) others = without_axis(*result.shape, axis);
  others = merge_operand("initial", initial, result.dtype, others, "the shape of x without axis");
  if (others && result.shape) result.shape = with_axis(*others, axis, (*result.shape)[axis]);
}

/// Checks ids against the length of the axis, and returns all that the two tell of it.
int64_t merge_ids(const char* argument, const Spec& ids, int64_t length) {
  check_indices(argument, ids);
  const auto shape =
      require_shape(argument, ids, Shape{length}, "one id for each position along axis");
  return shape ? shape->back() : length;
}

}  // namespace

Spec infer::cumulative(const Spec& x, Reduce reduce, const CumulativeOptions& options) {
  const OperatorName name("cumulative");
  const ReductionRule rule = checked_rule(reduce, cumulative_takes);
  check_dimensions("x", x);
  Spec result = merge_out({x.shape, result_dtype(rule, x.dtype, options.dtype)}, options.out);
  const int axis =
      result.shape ? normalize_axis("axis", options.axis, "x", result.shape->size()) : 0;
  int64_t unknown_length = kUnknown;
  int64_t& length = result.shape ? (*result.shape)[axis] : unknown_length;
  if (options.segments) length = merge_ids("segments", *options.segments, length);
  if (options.by) length = merge_ids("by", *options.by, length);
  if (options.by && options.segments) {
    fail<ValueError>("both by and segments were given; pass by to scan each key's positions, or ",
                     "segments to restart wherever the id changes");
  }
  if (options.decay) merge_decay(*options.decay, reduce, result);
  if (options.initial) merge_initial(*options.initial, axis, result);
  return result;
}

Spec infer::cumsum(const Spec& x, const CumulativeOptions& options) {
  const OperatorName name("cumsum");
  return cumulative(x, Reduce::Sum, options);
}

}  // namespace keyfold
