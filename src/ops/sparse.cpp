// Conversions between the sparse types, and segment_reduce with a sparse result.
#include "ops/sparse.h"

#include "core/arrays/layout.h"
#include "keyfold/scatter.h"
#include "ops/call.h"
#include "ops/plan.h"
#include "ops/planned_rows.h"
#include "ops/rules.h"
#include "ops/segment_ids.h"
#include "ops/segment_rules.h"

namespace keyfold {
namespace {

Tensor merged_values(const Tensor& values, const Places& places, Reduce reduce) {
  if (reduce == Reduce::None) return gather_nd(values, places.last());
  return segment_reduce(values, places.plan(), {}, reduce);
}

void check_sparse_options(const Spec& x, const infer::SegmentOptions& options) {
  if (options.out)
    fail<ValueError>("out was given, but a sparse result is new; drop out or sparse");
  const bool may_be_first =
      options.axis == 0 || (options.axis < 0 && (!x.shape || options.axis == -x.shape->size()));
  if (!may_be_first) {
    fail<ValueError>(
        "axis is ", options.axis,
        ", but a sparse result selects along axis 0; move that axis of x to the front");
  }
}

}  // namespace

Reduce merging_reduce(DType values, Reduce reduce) {
  if (reduce == Reduce::None) return reduce;
  check_arithmetic("values", values, !rule_of(reduce).takes_complex);
  return values == DType::Bool && reduce == Reduce::Sum ? Reduce::Max : reduce;
}

COO COO::coalesce(Reduce reduce) const {
  const OperatorName name("coalesce");
  const Reduce merging = merging_reduce(values_.dtype(), reduce);
  const Places places(*this);
  return SparseAccess::coo(places.indices(), merged_values(values_, places, merging), shape_);
}

Tensor COO::to_dense(const std::optional<Scalar>& fill) const {
  const OperatorName name("to_dense");
  const Reduce merging = merging_reduce(values_.dtype(), Reduce::Sum);
  const Ids positions = dense_positions(*this);
  return segment_reduce(values_, positions.values, positions.rule.limit, merging, {.fill = fill})
      .reshape(shape_);
}

CSR COO::to_csr(Reduce reduce) const {
  const OperatorName name("to_csr");
  require_matrix(shape_);
  const Reduce merging = merging_reduce(values_.dtype(), reduce);
  const COO elements = as_elements(*this);
  const Places places(elements);
  return SparseAccess::csr(places.crows(), places.cols(),
                           merged_values(elements.values_, places, merging), shape_);
}

SelectedRows COO::to_selected_rows(Reduce reduce) const {
  const OperatorName name("to_selected_rows");
  const COO merged = coalesce(reduce);
  if (indices_.shape()[0] == 1) {
    return SparseAccess::selected_rows(select_row(merged.indices_, 0), merged.values_, shape_[0]);
  }
  const auto [rows, entries] = rank_rows(merged);
  Shape shape = shape_;
  shape[0] = rows.size();
  const Tensor values =
      gather_nd(merged.values_, entries, {.invalid = Invalid::Drop}).reshape(shape);
  return SparseAccess::selected_rows(rows, values, shape_[0]);
}

COO CSR::to_coo() const {
  const Call call("to_coo", "values", values_);
  const Tensor rows = PlanAccess::keys(row_plan(*this));
  const Tensor indices = call.backend().allocate({2, cols_.size()}, DType::Int64);
  call.backend().copy(rows, select_row(indices, 0));
  call.backend().copy(cols_, select_row(indices, 1));
  return SparseAccess::coo(indices, values_, shape_);
}

Tensor CSR::to_dense(const std::optional<Scalar>& fill) const {
  const OperatorName name("to_dense");
  return to_coo().to_dense(fill);
}

SelectedRows CSR::to_selected_rows(Reduce reduce) const {
  const OperatorName name("to_selected_rows");
  return to_coo().to_selected_rows(reduce);
}

COO SelectedRows::to_coo() const {
  return SparseAccess::coo(rows_.reshape({1, rows_.size()}), values_, shape_);
}

Tensor SelectedRows::to_dense(const std::optional<Scalar>& fill) const {
  return to_coo().to_dense(fill);
}

CSR SelectedRows::to_csr(Reduce reduce) const { return to_coo().to_csr(reduce); }

Spec infer::sparse_segment_reduce(const Spec& x, const Spec& ids,
                                  std::optional<int64_t> num_segments, Reduce reduce,
                                  const SegmentOptions& options) {
  const OperatorName name("segment_reduce");
  check_sparse_options(x, options);
  Spec values = segment_reduce(x, ids, num_segments, reduce, options);
  if (values.shape) (*values.shape)[0] = kUnknown;
  return values;
}

SelectedKeys select_segments(const Tensor& x, const SegmentIds& ids,
                             std::optional<int64_t> num_segments, Reduce reduce,
                             const SegmentOptions& options) {
  const Call call("segment_reduce", "x", x);
  call.check("rows", options.rows);
  const Spec ids_spec = checked_spec(call, ids);
  infer::sparse_segment_reduce(x.spec(), ids_spec, known_segments(ids, num_segments), reduce,
                               specs_of(options));
  SegmentKeys keys(call, ids, num_segments, rule_for(options.invalid));
  // An id does not occur if all its rows are dropped.
  if (options.rows && options.invalid == Invalid::Drop) {
    keys.apply_rows(*options.rows, x.shape()[0], options.invalid);
  }
  Ids kept = keys.ids();
  kept.label.shape = *ids_spec.shape;
  return select_keys(kept);
}

SelectedRows sparse_segment_reduce(const Tensor& x, const SegmentIds& ids,
                                   std::optional<int64_t> num_segments, Reduce reduce,
                                   const SegmentOptions& options) {
  const OperatorName name("segment_reduce");
  if (const PlannedRows* planned = planned_rows(ids, options)) {
    SegmentOptions with_rows = options;
    with_rows.rows = planned->by_position();
    with_rows.invalid = Invalid::Raise;
    return sparse_segment_reduce(x, planned->kept(), num_segments, reduce, with_rows);
  }
  const SelectedKeys selection = select_segments(x, ids, num_segments, reduce, options);
  const Tensor values = segment_reduce(x, selection.plan, {}, reduce, options);
  return SparseAccess::selected_rows(selection.keys, values, selection.limit);
}

}  // namespace keyfold
