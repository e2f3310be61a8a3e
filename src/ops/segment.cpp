// Segment operators, each lowered to one or two folds.
#include "keyfold/segment.h"

#include <limits>

#include "core/arrays/layout.h"
#include "ops/call.h"
#include "ops/rules.h"
#include "ops/segment_ids.h"
#include "ops/segment_rules.h"

namespace keyfold {
namespace {

/// x as (outer, length, inner), where `length` spans the axes that the ids cover.
Tensor three_axes(const Tensor& x, int64_t axis, int covered_axes) {
  const int first = segment_axis(axis, x.rank(), covered_axes);
  return arrange(x, split_axes(x.shape(), first, first + covered_axes));
}

Shape folded_shape(const Tensor& values, const SegmentKeys& keys) {
  return {values.shape()[0], keys.num_segments(), values.shape()[2]};
}

/// Runs `fold` into a new tensor of accumulators, for a later fold to use.
Tensor intermediate(const Backend& backend, SegmentKeys& keys, Fold fold) {
  fold.out = backend.allocate(folded_shape(fold.values, keys), fold.accumulator);
  backend.fold(fold, keys.groups());
  return fold.out;
}

Tensor extremes(const Backend& backend, SegmentKeys& keys, const Fold& like, Combine combine,
                DType accumulator) {
  return intermediate(
      backend, keys,
      {.combine = combine, .accumulator = accumulator, .values = like.values, .rows = like.rows});
}

Element default_fill(Reduce reduce, DType dtype) {
  switch (reduce) {
    case Reduce::Prod: return to_element(int64_t{1}, dtype, "fill");
    case Reduce::LogSumExp: return to_element(lowest<double>(), dtype, "fill");
    case Reduce::ArgMin:
    case Reduce::ArgMax: return Element::of(int64_t{-1});
    default: return {};
  }
}

/// Sets what `fold` computes, running first the fold that it depends on.
void lower(Reduce reduce, const Backend& backend, SegmentKeys& keys, Fold& fold) {
  const DType input = fold.values.dtype();
  const DType result = fold.out.dtype();
  if (reduce == Reduce::ArgMin || reduce == Reduce::ArgMax) {
    const Combine extreme = reduce == Reduce::ArgMin ? Combine::Min : Combine::Max;
    fold.center = extremes(backend, keys, fold, extreme, accumulator_for(input, input, extreme));
    fold.combine = Combine::Min;
    fold.accumulator = DType::Int64;
    fold.term = Term::MatchPosition;
    return;
  }
  const bool inexact = reduce == Reduce::Mean || reduce == Reduce::LogSumExp;
  fold.combine = combine_for(reduce);
  fold.accumulator = accumulator_for(inexact ? inexact_dtype(input) : input, result, fold.combine);
  if (reduce == Reduce::Mean) fold.finish = Finish::Divide;
  if (reduce == Reduce::LogSumExp) {
    fold.center = extremes(backend, keys, fold, Combine::Max, fold.accumulator);
    fold.term = Term::ShiftedExp;
    fold.finish = Finish::ShiftedLog;
  }
}

Tensor reduce_by_rule(const Call& call, const Tensor& x, const SegmentIds& ids,
                      std::optional<int64_t> num_segments, Reduce reduce,
                      const SegmentOptions& options, const IdRule& rule, const char* ids_argument) {
  call.check("rows", options.rows);
  call.check("weights", options.weights);
  call.check_out(options.out);
  const Spec ids_spec = checked_spec(call, ids, ids_argument);
  const infer::SegmentOptions specs = {
      options.axis,  spec_of(options.rows), spec_of(options.weights), options.fill,
      options.dtype, options.invalid,       spec_of(options.out)};
  num_segments = known_segments(ids, num_segments);
  Spec result = segment_rule(x.spec(), ids_spec, num_segments, reduce, specs, ids_argument);
  SegmentKeys keys(call, ids, num_segments, rule, ids_argument);
  if (!num_segments) {
    result = segment_rule(x.spec(), ids_spec, keys.num_segments(), reduce, specs, ids_argument);
  }

  const int ids_rank = ids_spec.shape->size();
  Fold fold = {.values = three_axes(x, options.axis, options.rows ? 1 : ids_rank)};
  fold.fill = options.fill ? to_element(*options.fill, result.dtype, "fill")
                           : default_fill(reduce, result.dtype);
  const Tensor none;
  const Output output(call.backend(), result, options.out, folded_shape(fold.values, keys),
                      {&fold.values, &keys.borrowed(), options.rows ? &*options.rows : &none,
                       options.weights ? &*options.weights : &none},
                      fold.fill.is_zero());
  fold.out = output.target();
  fold.out_is_zero = output.is_zero();
  fold.out_is_new = output.is_new();
  if (options.rows) {
    fold.rows = keys.apply_rows(*options.rows, fold.values.shape()[1], options.invalid);
  }
  lower(reduce, call.backend(), keys, fold);
  if (options.weights) {
    const Shape split = split_axes(options.weights->shape(), 0, ids_rank);
    fold.weights = arrange(options.weights->to(fold.accumulator), {split[1], split[2]});
  }
  keys.fold(fold);
  return output.finish();
}

Scalar finite_extreme(DType dtype, bool largest) {
  const double sign = largest ? 1 : -1;
  switch (dtype) {
    case DType::Bool: return int64_t{largest ? 1 : 0};
    case DType::Float16: return sign * 0x1.ffcp15;
    case DType::BFloat16: return sign * 0x1.fep127;
    case DType::Float32: return sign * std::numeric_limits<float>::max();
    case DType::Float64: return sign * std::numeric_limits<double>::max();
    default:
      return visit_integer(dtype, [&]<class T>() {
        return largest ? Scalar(static_cast<uint64_t>(highest<T>()))
                       : Scalar(static_cast<int64_t>(lowest<T>()));
      });
  }
}

Tensor unsorted(const char* operator_name, const Tensor& x, const SegmentIds& ids,
                int64_t num_segments, Reduce reduce) {
  const Call call(operator_name, "x", x);
  SegmentOptions options;
  if (reduce == Reduce::Min || reduce == Reduce::Max) {
    check_arithmetic("x", x.dtype(), true);
    options.fill = finite_extreme(x.dtype(), reduce == Reduce::Min);
  }
  return reduce_by_rule(call, x, ids, num_segments, reduce, options, {.drop_below = true},
                        "segment_ids");
}

}  // namespace

Tensor segment_reduce(const Tensor& x, const SegmentIds& ids, std::optional<int64_t> num_segments,
                      Reduce reduce, const SegmentOptions& options) {
  const Call call("segment_reduce", "x", x);
  return reduce_by_rule(call, x, ids, num_segments, reduce, options, rule_for(options.invalid),
                        "ids");
}

Tensor segment_softmax(const Tensor& x, const SegmentIds& ids, std::optional<int64_t> num_segments,
                       const SoftmaxOptions& options) {
  const Call call("segment_softmax", "x", x);
  const Backend& backend = call.backend();
  const Spec ids_spec = checked_spec(call, ids);
  const Spec result =
      infer::segment_softmax(x.spec(), ids_spec, known_segments(ids, num_segments), options);
  SegmentKeys keys(call, ids, num_segments, rule_for(options.invalid));

  Fold fold = {.accumulator = accumulator_for(result.dtype, result.dtype, Combine::Sum),
               .values = three_axes(x, options.axis, ids_spec.shape->size()),
               .term = Term::ShiftedExp};
  const Output output(backend, result, std::nullopt, fold.values.shape(), {});
  fold.center = extremes(backend, keys, fold, Combine::Max, fold.accumulator);
  backend.softmax({fold.values, fold.center, intermediate(backend, keys, fold), output.target()},
                  keys.ids());
  return output.finish();
}

Tensor segment_var(const Tensor& x, const SegmentIds& ids, std::optional<int64_t> num_segments,
                   const VarOptions& options) {
  const Call call("segment_var", "x", x);
  const Spec ids_spec = checked_spec(call, ids);
  infer::segment_var(x.spec(), ids_spec, known_segments(ids, num_segments), options);
  SegmentKeys keys(call, ids, num_segments, rule_for(options.invalid));
  const Spec result = infer::segment_var(x.spec(), ids_spec, keys.num_segments(), options);

  Fold fold = {.accumulator = accumulator_for(result.dtype, result.dtype, Combine::Sum),
               .values = three_axes(x, options.axis, ids_spec.shape->size()),
               .finish = Finish::Divide};
  const Output output(call.backend(), result, std::nullopt, folded_shape(fold.values, keys), {});
  fold.center = intermediate(call.backend(), keys, fold);
  fold.term = Term::SquaredDeviation;
  fold.correction = options.correction;
  fold.fill = to_element(divide_by_count(0.0, 0, options.correction), result.dtype, "fill");
  fold.out = output.target();
  keys.fold(fold);
  return output.finish();
}

Tensor unsorted_segment_sum(const Tensor& x, const SegmentIds& segment_ids, int64_t num_segments) {
  return unsorted("unsorted_segment_sum", x, segment_ids, num_segments, Reduce::Sum);
}

Tensor unsorted_segment_prod(const Tensor& x, const SegmentIds& segment_ids, int64_t num_segments) {
  return unsorted("unsorted_segment_prod", x, segment_ids, num_segments, Reduce::Prod);
}

Tensor unsorted_segment_min(const Tensor& x, const SegmentIds& segment_ids, int64_t num_segments) {
  return unsorted("unsorted_segment_min", x, segment_ids, num_segments, Reduce::Min);
}

Tensor unsorted_segment_max(const Tensor& x, const SegmentIds& segment_ids, int64_t num_segments) {
  return unsorted("unsorted_segment_max", x, segment_ids, num_segments, Reduce::Max);
}

}  // namespace keyfold
