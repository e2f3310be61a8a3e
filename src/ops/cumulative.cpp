#include "keyfold/cumulative.h"

#include <cstdlib>

#include "core/arrays/layout.h"
#include "core/reductions/prefix.h"
#include "ops/call.h"
#include "ops/narrowing.h"
#include "ops/rules.h"

namespace keyfold {
namespace {

/// Checks an array that converts to the result's type and broadcasts to `shape`, which `source`
/// explains in the error. Returns all that the two tell of that shape.
std::optional<Shape> merge_operand(const char* argument, const Spec& operand, DType result,
                                   const std::optional<Shape>& shape, const char* source) {
  check_dimensions(argument, operand);
  check_arithmetic(argument, operand.dtype);
  if (kind_of(operand.dtype) > kind_of(result)) {
    fail<TypeError>(argument, " is ", operand.dtype, " but the result is ", result,
                    "; convert x to ", operand.dtype, ", or pass that as dtype");
  }
  if (!operand.shape || !shape) return shape;
  Shape stretched;
  while (stretched.size() + operand.shape->size() < shape->size()) stretched.push_back(kUnknown);
  for (const int64_t length : *operand.shape) stretched.push_back(length == 1 ? kUnknown : length);
  std::optional<Shape> merged = merge_shapes(*shape, stretched);
  if (!merged) {
    fail<ValueError>(argument, " has the shape ", *operand.shape, "; it must broadcast to ", *shape,
                     ", ", source, ", with their last axes aligned");
  }
  return merged;
}

void merge_decay(const Spec& decay, Reduce reduce, Spec& result) {
  if (reduce != Reduce::Sum) {
    fail<ValueError>("decay is given but reduce is ", reduce, "; only \"sum\" takes a decay");
  }
  result.shape = merge_operand("decay", decay, result.dtype, result.shape, "the shape of x");
}

Shape without_axis(const Shape& shape, int axis) {
  return shape.slice(0, axis).append(shape.slice(axis + 1, shape.size()));
}

Shape with_axis(const Shape& shape, int axis, int64_t length) {
  return shape.slice(0, axis).append(Shape{length}).append(shape.slice(axis, shape.size()));
}

void merge_initial(const Spec& initial, int axis, Spec& result) {
  std::optional<Shape> others;
  if (result.shape) others = without_axis(*result.shape, axis);
  others = merge_operand("initial", initial, result.dtype, others, "the shape of x without axis");
  if (others && result.shape) result.shape = with_axis(*others, axis, (*result.shape)[axis]);
}

/// Checks `segments` against the length of the axis, and returns all that the two tell of it.
int64_t merge_segments(const Spec& segments, int64_t length) {
  check_indices("segments", segments);
  const auto shape =
      require_shape("segments", segments, Shape{length}, "one id for each position along axis");
  return shape ? shape->back() : length;
}

/// The fold of no values of type `x`.
Element empty_fold(const ReductionRule& rule, DType x, DType accumulator) {
  return visit_reduction(*rule.combine, accumulator, [&]<class R>() {
    using T = typename R::Value;
    if (rule.running == Running::AsLogarithms) return Element::of(convert<T>(lowest<float>()));
    if (!is_extreme(R::kKind) || is_float(x)) return Element::of(R::identity());
    constexpr bool kIsMin = R::kKind == Combine::Min;
    if (x == DType::Bool) return Element::of(convert<T>(kIsMin ? 1 : 0));
    // The accumulator's own extremes would wrap in a narrower result.
    return visit_integer(
        x, []<class X>() { return Element::of(convert<T>(kIsMin ? highest<X>() : lowest<X>())); });
  });
}

Tensor aligned(const Tensor& tensor) { return is_aligned(tensor) ? tensor : clone(tensor); }

Tensor broadcast(const Tensor& tensor, const Shape& shape) {
  Strides strides;
  for (int axis = tensor.rank() - shape.size(); axis < tensor.rank(); ++axis) {
    strides.push_back(axis < 0 || tensor.shape()[axis] == 1 ? 0 : tensor.strides()[axis]);
  }
  return tensor.view(shape, strides);
}

Tensor flip_last_axis(const Tensor& tensor) {
  Strides strides = tensor.strides();
  const int64_t stride = strides.back();
  strides[tensor.rank() - 1] = -stride;
  return tensor.view(tensor.shape(), strides, (tensor.shape().back() - 1) * stride);
}

/// Puts `axis` last and the others in Prefix's order, merged where every operand allows it. The
/// order of independent axes is free, so no layout needs a copy.
void move_axis_last(Prefix& prefix, int axis) {
  const Shape shape = prefix.out.shape();
  Shape others;
  for (int other = 0; other < shape.size(); ++other) {
    if (other != axis && shape[other] > 1) others.push_back(other);
  }
  std::sort(others.begin(), others.end(), [&](int a, int b) {
    return std::abs(prefix.out.strides()[a]) > std::abs(prefix.out.strides()[b]);
  });

  const auto operands = {&prefix.x, &prefix.decay, &prefix.initial, &prefix.out};
  Shape finest;  // The last axis of each merged group.
  Shape lengths;
  for (const int64_t other : others) {
    const auto continues = [&](const Tensor* operand) {
      const Strides& strides = operand->strides();
      return !operand->has_storage() || strides[finest.back()] == strides[other] * shape[other];
    };
    if (finest.empty() || !std::all_of(operands.begin(), operands.end(), continues)) {
      finest.push_back(other);
      lengths.push_back(1);
    }
    finest[finest.size() - 1] = other;
    lengths[lengths.size() - 1] *= shape[other];
  }
  if (lengths.empty()) lengths.push_back(1);
  lengths.push_back(shape[axis]);

  for (Tensor* operand : operands) {
    if (!operand->has_storage()) continue;
    Strides strides;
    for (const int64_t other : finest) strides.push_back(operand->strides()[other]);
    if (strides.empty()) strides.push_back(0);
    strides.push_back(operand->strides()[axis]);
    *operand = operand->view(lengths, strides);
  }
}

Prefix lower(const Tensor& x, Reduce reduce, const CumulativeOptions& options, const Tensor& out) {
  const ReductionRule rule = rule_of(reduce);
  const DType values = value_dtype(rule, x.dtype());
  Prefix prefix;
  prefix.combine = *rule.combine;
  prefix.logarithms = rule.running == Running::AsLogarithms;
  // An extreme is compared in the type of `x`, unless `initial` may need the result's wider one.
  const bool widens = options.initial && (kind_of(out.dtype()) > kind_of(values) ||
                                          itemsize(out.dtype()) > itemsize(values));
  const DType compared = widens && is_extreme(prefix.combine) ? out.dtype() : values;
  prefix.accumulator = accumulator_for(compared, out.dtype(), prefix.combine);
  const int axis = normalize_axis("axis", options.axis, "x", x.rank());
  if (options.initial) {
    const Tensor each =
        broadcast(options.initial->to(prefix.accumulator), without_axis(x.shape(), axis));
    prefix.initial = each.view(x.shape(), with_axis(each.strides(), axis, 0));
  }
  prefix.x = aligned(x);
  if (options.decay) prefix.decay = broadcast(aligned(*options.decay), x.shape());
  if (options.segments) prefix.segments = aligned(*options.segments);
  prefix.exclusive = options.exclusive;
  prefix.first = empty_fold(rule, values, prefix.accumulator);
  prefix.out = out;
  move_axis_last(prefix, axis);
  if (options.reverse) {
    for (Tensor* tensor : {&prefix.x, &prefix.decay, &prefix.segments, &prefix.out}) {
      if (tensor->has_storage()) *tensor = flip_last_axis(*tensor);
    }
  }
  return prefix;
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
  if (options.segments) length = merge_segments(*options.segments, length);
  if (options.decay) merge_decay(*options.decay, reduce, result);
  if (options.initial) merge_initial(*options.initial, axis, result);
  return result;
}

Spec infer::cumsum(const Spec& x, const CumulativeOptions& options) {
  const OperatorName name("cumsum");
  return cumulative(x, Reduce::Sum, options);
}

Tensor cumulative(const Tensor& x, Reduce reduce, const CumulativeOptions& options) {
  const Call call("cumulative", "x", x);
  call.check("segments", options.segments);
  call.check("decay", options.decay);
  call.check("initial", options.initial);
  call.check_out(options.out);
  const Spec result = infer::cumulative(x.spec(), reduce,
                                        {.axis = options.axis,
                                         .segments = spec_of(options.segments),
                                         .decay = spec_of(options.decay),
                                         .dtype = options.dtype,
                                         .out = spec_of(options.out),
                                         .initial = spec_of(options.initial)});

  const Tensor none;
  const bool in_place = options.out && same_view(x, *options.out);
  const Output output(
      call.backend(), result, options.out, x.shape(),
      {in_place ? &none : &x, options.decay ? &*options.decay : &none,
       options.segments ? &*options.segments : &none, options.initial ? &*options.initial : &none});
  if (x.size() == 0) return output.finish();
  const Prefix prefix = lower(x, reduce, options, output.target());
  if (options.initial) check_narrowed_initial(call.backend(), prefix, *options.initial);
  if (options.decay) check_narrowed_decay(call.backend(), prefix, *options.decay);
  call.backend().prefix(prefix);
  return output.finish();
}

Tensor cumsum(const Tensor& x, const CumulativeOptions& options) {
  const OperatorName name("cumsum");
  return cumulative(x, Reduce::Sum, options);
}

}  // namespace keyfold
