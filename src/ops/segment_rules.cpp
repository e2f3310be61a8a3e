#include "ops/segment_rules.h"

#include "ops/rules.h"

namespace keyfold {
namespace {

void check_weights_dtype(DType weights, DType result, Reduce reduce) {
  if (!rule_of(reduce).takes_weights) {
    fail<ValueError>("weights was given with reduce=", reduce,
                     "; only a sum, a mean or an average takes it");
  }
  check_arithmetic("weights", weights);
  if (kind_of(weights) > kind_of(result)) {
    fail<TypeError>("weights is ", weights, ", which a result of type ", result,
                    " cannot hold; pass dtype=\"", weights, "\"");
  }
}

/// Checks the weights against the ids and the axes after them, and returns all that is then known
/// of those later axes.
Shape merge_weights(const Shape& weights, const Shape& ids, const Shape& trailing) {
  const Shape full = Shape(ids).append(trailing);
  std::optional<Shape> merged;
  if (weights.size() >= ids.size() && weights.size() <= full.size()) {
    Shape stretched = weights;
    std::replace(stretched.begin() + ids.size(), stretched.end(), int64_t{1}, kUnknown);
    merged = merge_shapes(stretched, full.slice(0, weights.size()));
  }
  if (!merged) {
    fail<ValueError>("weights has the shape ", weights, "; it must be ", ids,
                     ", as the ids are, followed by any leading part of ", trailing,
                     ", in which a length may be 1");
  }
  return merged->slice(ids.size(), weights.size()).append(full.slice(weights.size(), full.size()));
}

std::optional<Shape> result_shape(const Spec& x, std::optional<Shape> ids, int64_t num_segments,
                                  const infer::SegmentOptions& options, const char* ids_argument) {
  if (options.rows) ids = require_shape("rows", *options.rows, ids, "the shape of the ids");
  const std::optional<Shape> weights = options.weights ? options.weights->shape : std::nullopt;
  if (!x.shape) {
    if (ids && weights) {
      merge_weights(weights->slice(0, std::min(ids->size(), weights->size())), *ids, {});
    }
    return std::nullopt;
  }
  const int rank = x.shape->size();
  const int covered = options.rows ? 1 : ids ? ids->size() : 0;
  const int axis = segment_axis(options.axis, rank, covered);
  if (!options.rows) {
    if (!ids) return std::nullopt;
    const Shape available = x.shape->slice(axis, std::min(axis + covered, rank));
    const std::optional<Shape> merged = merge_shapes(*ids, available);
    if (!merged) {
      fail<ValueError>(ids_argument, " has the shape ", *ids, "; it must match x, of shape ",
                       *x.shape, ", from axis ", axis, " on");
    }
    ids = merged;
  }
  Shape trailing = x.shape->slice(axis + covered, rank);
  if (ids && weights) trailing = merge_weights(*weights, *ids, trailing);
  Shape shape = x.shape->slice(0, axis);
  shape.push_back(num_segments);
  return shape.append(trailing);
}

/// All that `where` tells of x.
Spec merge_where(const Spec& x, const std::optional<Spec>& where) {
  if (!where) return x;
  if (where->dtype != DType::Bool) {
    fail<TypeError>("where is ", where->dtype,
                    "; it must be bool, and true for the values to keep");
  }
  return {require_broadcast("where", *where, x.shape, "the shape of x"), x.dtype};
}

Spec unsorted_rule(const char* operator_name, const Spec& x, const Spec& ids,
                   std::optional<int64_t> num_segments, Reduce reduce) {
  const OperatorName name(operator_name);
  return segment_rule(x, ids, num_segments, reduce, {}, "segment_ids");
}

}  // namespace

infer::SegmentOptions specs_of(const SegmentOptions& options) {
  return {options.axis,         spec_of(options.rows), spec_of(options.weights),
          options.fill,         options.dtype,         options.invalid,
          spec_of(options.out), options.skipna,        spec_of(options.where)};
}

int segment_axis(int64_t axis, int x_rank, int covered_axes) {
  if (x_rank == 0 && covered_axes == 0 && axis == 0) return 0;
  return normalize_axis("axis", axis, "x", x_rank);
}

Spec segment_rule(const Spec& x, const Spec& ids, std::optional<int64_t> num_segments,
                  Reduce reduce, const infer::SegmentOptions& options, const char* ids_argument) {
  const ReductionRule rule = checked_rule(reduce, segments_take);
  check_dimensions("x", x);
  check_indices(ids_argument, ids);
  if (num_segments && *num_segments < kUnknown) {
    fail<ValueError>("num_segments is ", *num_segments, "; it must be 0 or more");
  }
  const DType dtype = result_dtype(rule, x.dtype, options.dtype);
  if (options.rows) check_indices("rows", *options.rows);
  if (options.weights) {
    check_dimensions("weights", *options.weights);
    check_weights_dtype(options.weights->dtype, dtype, reduce);
  }
  if (options.fill) to_element(*options.fill, dtype, "fill");
  return merge_out({result_shape(merge_where(x, options.where), ids.shape,
                                 num_segments.value_or(kUnknown), options, ids_argument),
                    dtype},
                   options.out);
}

namespace infer {

Spec segment_reduce(const Spec& x, const Spec& ids, std::optional<int64_t> num_segments,
                    Reduce reduce, const SegmentOptions& options) {
  const OperatorName name("segment_reduce");
  return segment_rule(x, ids, num_segments, reduce, options, "ids");
}

Spec segment_softmax(const Spec& x, const Spec& ids, std::optional<int64_t> num_segments,
                     const SoftmaxOptions& options) {
  const OperatorName name("segment_softmax");
  Spec result =
      segment_rule(x, ids, num_segments, Reduce::LogSumExp, {.axis = options.axis}, "ids");
  result.shape = x.shape;
  if (x.shape && ids.shape) {
    const int axis = segment_axis(options.axis, x.shape->size(), ids.shape->size());
    const Shape covered = *merge_shapes(x.shape->slice(axis, axis + ids.shape->size()), *ids.shape);
    std::copy(covered.begin(), covered.end(), result.shape->begin() + axis);
  }
  return result;
}

Spec segment_var(const Spec& x, const Spec& ids, std::optional<int64_t> num_segments,
                 const VarOptions& options, const std::optional<Spec>& where) {
  const OperatorName name("segment_var");
  check_arithmetic("x", x.dtype, true);
  return segment_rule(x, ids, num_segments, Reduce::Mean,
                      {.axis = options.axis, .where = where ? where : spec_of(options.where)},
                      "ids");
}

Spec segment_std(const Spec& x, const Spec& ids, std::optional<int64_t> num_segments,
                 const VarOptions& options, const std::optional<Spec>& where) {
  const OperatorName name("segment_std");
  return segment_var(x, ids, num_segments, options, where);
}

Spec unsorted_segment_sum(const Spec& x, const Spec& ids, std::optional<int64_t> num_segments) {
  return unsorted_rule("unsorted_segment_sum", x, ids, num_segments, Reduce::Sum);
}

Spec unsorted_segment_prod(const Spec& x, const Spec& ids, std::optional<int64_t> num_segments) {
  return unsorted_rule("unsorted_segment_prod", x, ids, num_segments, Reduce::Prod);
}

Spec unsorted_segment_min(const Spec& x, const Spec& ids, std::optional<int64_t> num_segments) {
  return unsorted_rule("unsorted_segment_min", x, ids, num_segments, Reduce::Min);
}

Spec unsorted_segment_max(const Spec& x, const Spec& ids, std::optional<int64_t> num_segments) {
  return unsorted_rule("unsorted_segment_max", x, ids, num_segments, Reduce::Max);
}

}  // namespace infer
}  // namespace keyfold
