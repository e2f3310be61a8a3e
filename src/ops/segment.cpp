// Segment operators, whose arrays are arranged here for segment_lowering.h.
#include "keyfold/segment.h"

#include <limits>

#include "core/arrays/layout.h"
#include "ops/call.h"
#include "ops/narrowing.h"
#include "ops/planned_rows.h"
#include "ops/primitives.h"
#include "ops/rules.h"
#include "ops/segment_ids.h"
#include "ops/segment_lowering.h"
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

/// `where`, already in the shape of x, as three axes. One along which it is constant takes no
/// memory.
Tensor mask_axes(const Tensor& where, int64_t axis, int covered_axes) {
  const int first = segment_axis(axis, where.rank(), covered_axes);
  const std::array<int, 4> cuts = {0, first, first + covered_axes, where.rank()};
  Shape needed = where.shape();
  for (int part = 0; part < 3; ++part) {
    bool varies = false;
    for (int each = cuts[part]; each < cuts[part + 1]; ++each) {
      varies |= needed[each] == 0 || (needed[each] > 1 && where.strides()[each] != 0);
    }
    if (!varies) std::fill(needed.begin() + cuts[part], needed.begin() + cuts[part + 1], 1);
  }
  return broadcast(three_axes(where.view(needed, where.strides()), axis, covered_axes),
                   split_axes(where.shape(), cuts[1], cuts[2]));
}

Scalar usual_fill(const ReductionRule& rule, DType result, const SegmentOptions& options) {
  const bool is_nan = rule.nan_with_gaps && is_inexact(result) && (options.skipna || options.where);
  return is_nan ? double{quiet_nan()} : rule.fill;
}

Tensor reduce_by_rule(const Call& call, const Tensor& x, const SegmentIds& ids,
                      std::optional<int64_t> num_segments, Reduce reduce,
                      const SegmentOptions& options, const IdRule& rule, const char* ids_argument,
                      const PlannedRows* planned = nullptr, const Tensor* start = nullptr) {
  call.check("rows", options.rows);
  call.check("weights", options.weights);
  call.check("where", options.where);
  call.check_out(options.out);
  const Spec ids_spec = checked_spec(call, ids, ids_argument);
  const infer::SegmentOptions specs = specs_of(options);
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
  fold.skips_nan = options.skipna && is_inexact(x.dtype());
  if (options.where) {
    const Tensor where = shared.moved_before(axis, broadcast(*options.where, x.shape()));
    fold.where = mask_axes(where, axis + shared.count(), covered);
  }
  const ReductionRule reduction = rule_of(reduce);
  fold.fill = to_element(options.fill.value_or(usual_fill(reduction, result.dtype, options)),
                         result.dtype, "fill");
  Lowering lowering(call.backend(), keys);
  const Tensor none;
  const bool is_dense = element_count(*ids_spec.shape) / kIdsPerDenseSegment >= keys.num_segments();
  const Output output(
      call.backend(), result, moved_out ? moved_out : options.out,
      lowering.folded_shape(fold.values),
      {&fold.values, &fold.where, &keys.borrowed(), options.rows ? &*options.rows : &none,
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
  lowering.prepare(reduction, result.dtype, fold);
  if (options.weights) {
    const Shape split = split_axes(options.weights->shape(), 0, ids_rank);
    fold.weights = arrange(options.weights->to(fold.accumulator), {split[1], split[2]});
    check_narrowed_weights(call.backend(), fold, keys.as_they_are(), *options.weights);
  }
  if (options.fill) check_narrowed_fill(call.backend(), fold, keys.as_they_are(), *options.fill);
  lowering.run(reduction, fold, !options.fill);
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
  Lowering lowering(backend, keys);
  lowering.prepare(rule_of(Reduce::LogSumExp), result.dtype, fold);
  fold.finish = Finish::None;
  backend.softmax({fold.values, fold.center, lowering.intermediate(fold), output.target()},
                  keys.by_position());
  return output.finish();
}

Tensor spread(const Call& call, const ReductionRule& rule, const Tensor& x, const SegmentIds& ids,
              std::optional<int64_t> num_segments, const VarOptions& options) {
  call.check("where", options.where);
  const Spec ids_spec = checked_spec(call, ids);
  infer::segment_var(x.spec(), ids_spec, known_segments(ids, num_segments), options);
  SegmentKeys keys(call, ids, num_segments, rule_for(options.invalid));
  const Spec result = infer::segment_var(x.spec(), ids_spec, keys.num_segments(), options);

  Fold fold = {.values = three_axes(x, options.axis, ids_spec.shape->size())};
  fold.skips_nan = options.skipna && is_inexact(x.dtype());
  if (options.where) {
    fold.where =
        mask_axes(broadcast(*options.where, x.shape()), options.axis, ids_spec.shape->size());
  }
  Lowering lowering(call.backend(), keys);
  const Output output(call.backend(), result, std::nullopt, lowering.folded_shape(fold.values), {});
  lowering.prepare(rule, result.dtype, fold);
  fold.correction = options.correction;
  fold.fill = to_element(divide_by_count(0.0, 0, options.correction), result.dtype, "fill");
  fold.out = output.target();
  fold.out_is_new = output.is_new();
  lowering.run(rule, fold, true);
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
  return call.speculate([&] { return spread(call, kVariance, x, ids, num_segments, options); });
}

Tensor segment_std(const Tensor& x, const SegmentIds& ids, std::optional<int64_t> num_segments,
                   const VarOptions& options) {
  const Call call("segment_std", "x", x);
  return call.speculate([&] { return spread(call, kDeviation, x, ids, num_segments, options); });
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
