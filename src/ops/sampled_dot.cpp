#include "keyfold/sampled_dot.h"

#include "core/reductions/dot.h"
#include "ops/planned_rows.h"
#include "ops/rules.h"
#include "ops/segment_ids.h"

namespace keyfold {
namespace {

/// The shape of one of its rows.
std::optional<Shape> row_shape(const char* argument, const Spec& factor) {
  check_dimensions(argument, factor);
  check_arithmetic(argument, factor.dtype);
  if (!factor.shape) return std::nullopt;
  if (factor.shape->size() < 2) {
    fail<ValueError>(argument, " has the shape ", *factor.shape,
                     "; it needs an axis of rows, and a last axis to sum over");
  }
  return factor.shape->slice(1, factor.shape->size());
}

const PlannedRows& rows_in_plan(const SegmentIds& a_rows) {
  const PlannedRows* planned = planned_rows(a_rows, {});
  if (planned == nullptr) {
    fail<TypeError>("b_rows is missing; pass an array, or a Plan with rows as a_rows");
  }
  return *planned;
}

Tensor compute(const Call& call, const Tensor& a, const Tensor& b, const SegmentIds& a_rows,
               const Tensor& b_rows, const SampledDotOptions& options, const Spec& result) {
  const Backend& backend = call.backend();
  const int64_t length = a.shape()[0];
  // The kernel drops what is out of range, so anything to reject must be found before it.
  SegmentKeys keys(call, a_rows, length, rule_for(options.invalid), "a_rows");
  Tensor others = arrange(b_rows, {b_rows.size()});
  if (options.invalid == Invalid::Raise) {
    if (!keys.ids().rule.drop_above && backend.may_be_out_of_range(keys.ids())) {
      backend.locate(keys.ids());
    }
    others = keys.apply_rows(b_rows, b.shape()[0], options.invalid, "b_rows");
  }

  const DType accumulator = accumulator_for(a.dtype(), result.dtype, Combine::Sum);
  const int64_t heads = split_axes(a.shape(), 1, a.rank() - 1)[1];
  const Dot dot = {.accumulator = accumulator,
                   .a = arrange(a, split_axes(a.shape(), 0, 1)),
                   .b = arrange(b, split_axes(b.shape(), 0, 1)),
                   .a_ids = {keys.ids().values, rule_for(Invalid::Drop, length)},
                   .b_ids = {others, rule_for(Invalid::Drop, b.shape()[0])},
                   .out = backend.allocate({others.size(), heads}, accumulator)};
  backend.dot(dot);
  return dot.out.to(result.dtype).reshape(*result.shape);
}

}  // namespace

Spec infer::sampled_dot(const Spec& a, const Spec& b, const Spec& a_rows, const Spec& b_rows,
                        const SampledDotOptions& /*options*/) {
  const OperatorName name("sampled_dot");
  std::optional<Shape> row = row_shape("a", a);
  if (const std::optional<Shape> other = row_shape("b", b)) {
    row = row ? merge_shapes(*row, *other) : other;
    if (!row) {
      fail<ValueError>("b has the shape ", *b.shape,
                       "; after its first axis it must match a, of shape ", *a.shape);
    }
  }
  if (b.dtype != a.dtype) {
    fail<TypeError>("b is ", b.dtype, " but a is ", a.dtype, "; convert them to one type");
  }
  check_indices("a_rows", a_rows);
  check_indices("b_rows", b_rows);
  std::optional<Shape> shape = require_shape("b_rows", b_rows, a_rows.shape, "the shape of a_rows");
  const DType dtype = result_dtype(rule_of(Reduce::Sum), a.dtype, std::nullopt);
  if (!shape || !row) return {std::nullopt, dtype};
  return {shape->append(row->slice(0, row->size() - 1)), dtype};
}

Tensor sampled_dot(const Tensor& a, const Tensor& b, const SegmentIds& a_rows,
                   const std::optional<Tensor>& b_rows, const SampledDotOptions& options) {
  const Call call("sampled_dot", "a", a);
  if (!b_rows) {
    const PlannedRows& planned = rows_in_plan(a_rows);
    // The rows were checked with the Plan, so a GPU need not be waited for again.
    if (b.rank() > 1) planned.check_length("b", b.shape()[0]);
    return sampled_dot(a, b, planned.kept(), planned.by_position(), {Invalid::Drop});
  }
  call.check("b", b);
  call.check("b_rows", b_rows);
  const Spec result =
      infer::sampled_dot(a.spec(), b.spec(), checked_spec(call, a_rows, "a_rows"), b_rows->spec());
  const int64_t length = a.shape()[0];
  if (const auto* plan = std::get_if<Plan>(&a_rows); plan && plan->num_segments() != length) {
    fail<ValueError>("a has ", length, " rows but the Plan has ", plan->num_segments(),
                     " segments; make a Plan with one for each row");
  }
  return call.speculate([&] { return compute(call, a, b, a_rows, *b_rows, options, result); });
}

}  // namespace keyfold
