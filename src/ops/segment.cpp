// Segment operators, each lowered to one or two folds.
#include "keyfold/segment.h"

#include <limits>

#include "core/arrays/layout.h"
#include "ops/call.h"
#include "ops/narrowing.h"
#include "ops/planned_rows.h"
#include "ops/primitives.h"
#include "ops/rules.h"
#include "ops/segment_ids.h"
#include "ops/segment_rules.h"

namespace keyfold {
namespace {

/// With so many ids, writing every segment is a small part of the work, however few are in use.
constexpr int64_t kIdsPerDenseSegment = 4;

/// x as (outer, length, inner), where `length` spans the axes that the ids cover.
Tensor three_axes(const Tensor& x, int64_t axis, int covered_axes) {
  const int first = segment_axis(axis, x.rank(), covered_axes);
  return arrange(x, split_axes(x.shape(), first, first + covered_axes));
}

Shape folded_shape(const Tensor& values, const SegmentKeys& keys) {
  return {values.shape()[0], keys.num_segments(), values.shape()[2]};
}

/// A weight scales consecutive columns, so axes along which weights broadcast cannot stand before
/// others of theirs. They move ahead of the folded axis, where all slices share the weights.
class SharedAxes {
 public:
  /// `columns` are the axes that follow the folded ones, in `x` and in the result.
  SharedAxes(const std::optional<Tensor>& weights, int ids_rank, const Shape& columns) {
    if (!weights) return;
    Shape heads = weights->shape().slice(ids_rank, weights->rank());
    while (!heads.empty() && heads.back() == 1) heads = heads.slice(0, heads.size() - 1);
    for (int axis = 0; axis < heads.size(); ++axis) {
      if (heads[axis] != columns[axis]) from_end_.push_back(columns.size() - axis);
    }
  }

  int count() const { return from_end_.size(); }

  Tensor moved_before(int axis, const Tensor& tensor) const {
    Shape shape = tensor.shape();
    Strides strides = tensor.strides();
    for (const int64_t back : from_end_) {
      for (Shape* each : {&shape, &strides}) {
        std::rotate(each->begin() + axis, each->end() - back, each->end() - back + 1);
      }
      ++axis;
    }
    return tensor.view(shape, strides);
  }

 private:
  Shape from_end_;
};

/// Runs `fold` into a new tensor of accumulators, for a later fold to use.
Tensor intermediate(const Backend& backend, SegmentKeys& keys, Fold fold) {
  fold.out = backend.allocate(folded_shape(fold.values, keys), fold.accumulator);
  fold.out_is_new = true;
  const Ids* ids = keys.as_they_are().as<Ids>();
  backend.fold(fold,
               ids != nullptr && !backend.shares_groups(fold, *ids) ? Keys(*ids) : keys.groups());
  return fold.out;
}

/// Sets what `fold` computes, for a result of that type. A center is computed here.
void lower(const ReductionRule& rule, DType result, const Backend& backend, SegmentKeys& keys,
           Fold& fold) {
  const auto follow = [](const ReductionRule& row, Fold& target) {
    target.term = row.term;
    target.combine = *row.combine;
    target.averages = row.averages;
    target.finish = row.finish;
  };
  const DType values = value_dtype(rule, fold.values.dtype());
  const bool gives_positions = rule.result == ResultType::Position;
  follow(rule, fold);
  fold.accumulator = gives_positions ? result : accumulator_for(values, result, fold.combine);
  if (!rule.center) return;
  Fold center = {.values = fold.values, .rows = fold.rows, .grouped_rows = fold.grouped_rows};
  follow(rule_of(*rule.center), center);
  center.accumulator =
      gives_positions ? accumulator_for(values, values, center.combine) : fold.accumulator;
  fold.center = intermediate(backend, keys, center);
}

Tensor reduce_by_rule(const Call& call, const Tensor& x, const SegmentIds& ids,
                      std::optional<int64_t> num_segments, Reduce reduce,
                      const SegmentOptions& options, const IdRule& rule, const char* ids_argument,
                      const PlannedRows* planned = nullptr, const Tensor* start = nullptr) {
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
  const int covered = options.rows ? 1 : ids_rank;
  const int axis = segment_axis(options.axis, x.rank(), covered);
  const SharedAxes shared(options.weights, ids_rank, x.shape().slice(axis + covered, x.rank()));
  std::optional<Tensor> whole;
  std::optional<Tensor> moved_out;
  Fold fold;
  if (shared.count() == 0) {
    fold.values = three_axes(x, axis, covered);
  } else {
    fold.values = three_axes(shared.moved_before(axis, x), axis + shared.count(), covered);
    whole = options.out ? *options.out : call.backend().allocate(*result.shape, result.dtype);
    moved_out = shared.moved_before(axis, *whole);
    result = moved_out->spec();
  }
  fold.fill = to_element(options.fill.value_or(rule_of(reduce).fill), result.dtype, "fill");
  const Tensor none;
  const bool is_dense = element_count(*ids_spec.shape) / kIdsPerDenseSegment >= keys.num_segments();
  const Output output(call.backend(), result, moved_out ? moved_out : options.out,
                      folded_shape(fold.values, keys),
                      {&fold.values, &keys.borrowed(), options.rows ? &*options.rows : &none,
                       options.weights ? &*options.weights : &none},
                      is_dense);
  fold.out = output.target();
  fold.out_is_new = output.is_new();
  fold.out_is_recycled = is_dense;
  if (start != nullptr) {
    fold.start = three_axes(*start, axis, 1);
    fold.out_is_new = true;  // A fold with a start expects nothing of a new result's contents.
  }
  if (planned != nullptr) {
    planned->check_length("x", fold.values.shape()[1]);
    fold.rows = arrange(planned->by_position(), {planned->by_position().size()});
    fold.grouped_rows = planned->grouped();
  } else if (options.rows) {
    fold.rows = keys.apply_rows(*options.rows, fold.values.shape()[1], options.invalid);
  }
  lower(rule_of(reduce), result.dtype, call.backend(), keys, fold);
  if (options.weights) {
    const Shape split = split_axes(options.weights->shape(), 0, ids_rank);
    fold.weights = arrange(options.weights->to(fold.accumulator), {split[1], split[2]});
    check_narrowed_weights(call.backend(), fold, keys.as_they_are(), *options.weights);
  }
  if (options.fill) check_narrowed_fill(call.backend(), fold, keys.as_they_are(), *options.fill);
  call.backend().fold(fold, keys.as_they_are());
  if (!whole) return output.finish();
  output.finish();
  return *whole;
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
  if (is_extreme(*rule_of(reduce).combine)) {
    check_arithmetic("x", x.dtype(), true);
    options.fill = finite_extreme(x.dtype(), reduce == Reduce::Min);
  }
  return call.speculate([&] {
    return reduce_by_rule(call, x, ids, num_segments, reduce, options, {.drop_below = true},
                          "segment_ids");
  });
}

Tensor softmax(const Call& call, const Tensor& x, const SegmentIds& ids,
               std::optional<int64_t> num_segments, const SoftmaxOptions& options) {
  const Backend& backend = call.backend();
  const Spec ids_spec = checked_spec(call, ids);
  const Spec result =
      infer::segment_softmax(x.spec(), ids_spec, known_segments(ids, num_segments), options);
  SegmentKeys keys(call, ids, num_segments, rule_for(options.invalid));
  keys.forget_empty_segments();

  Fold fold = {.values = three_axes(x, options.axis, ids_spec.shape->size())};
  const Output output(backend, result, std::nullopt, fold.values.shape(), {});
  lower(rule_of(Reduce::LogSumExp), result.dtype, backend, keys, fold);
  fold.finish = Finish::None;
  backend.softmax({fold.values, fold.center, intermediate(backend, keys, fold), output.target()},
                  keys.by_position());
  return output.finish();
}

Tensor variance(const Call& call, const Tensor& x, const SegmentIds& ids,
                std::optional<int64_t> num_segments, const VarOptions& options) {
  const Spec ids_spec = checked_spec(call, ids);
  infer::segment_var(x.spec(), ids_spec, known_segments(ids, num_segments), options);
  SegmentKeys keys(call, ids, num_segments, rule_for(options.invalid));
  const Spec result = infer::segment_var(x.spec(), ids_spec, keys.num_segments(), options);

  Fold fold = {.values = three_axes(x, options.axis, ids_spec.shape->size())};
  const Output output(call.backend(), result, std::nullopt, folded_shape(fold.values, keys), {});
  lower(kVariance, result.dtype, call.backend(), keys, fold);
  fold.correction = options.correction;
  fold.fill = to_element(divide_by_count(0.0, 0, options.correction), result.dtype, "fill");
  fold.out = output.target();
  fold.out_is_new = output.is_new();
  call.backend().fold(fold, keys.as_they_are());
  return output.finish();
}

}  // namespace

Tensor segment_reduce(const Tensor& x, const SegmentIds& ids, std::optional<int64_t> num_segments,
                      Reduce reduce, const SegmentOptions& options) {
  const Call call("segment_reduce", "x", x);
  const IdRule rule = rule_for(options.invalid);
  const PlannedRows* planned = planned_rows(ids, options);
  if (planned == nullptr) {
    return call.speculate(
        [&] { return reduce_by_rule(call, x, ids, num_segments, reduce, options, rule, "ids"); });
  }
  call.check_device("the Plan", planned->kept().device());
  SegmentOptions with_rows = options;
  with_rows.rows = planned->by_position();
  return reduce_by_rule(call, x, planned->kept(), num_segments, reduce, with_rows, rule, "ids",
                        planned);
}

Tensor segment_sum_onto(const Tensor& data, const Tensor& x, const Tensor& ids,
                        const SegmentOptions& options) {
  const Call call("segment_reduce", "x", x);
  return reduce_by_rule(call, x, ids, data.shape()[0], Reduce::Sum, options,
                        rule_for(options.invalid), "ids", nullptr, &data);
}

Tensor segment_softmax(const Tensor& x, const SegmentIds& ids, std::optional<int64_t> num_segments,
                       const SoftmaxOptions& options) {
  const Call call("segment_softmax", "x", x);
  return call.speculate([&] { return softmax(call, x, ids, num_segments, options); });
}

Tensor segment_var(const Tensor& x, const SegmentIds& ids, std::optional<int64_t> num_segments,
                   const VarOptions& options) {
  const Call call("segment_var", "x", x);
  return call.speculate([&] { return variance(call, x, ids, num_segments, options); });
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
