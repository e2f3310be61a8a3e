// Sorting, merging and rewriting the indices of a COO.
#include <numeric>

#include "core/layout.h"
#include "ops/call.h"
#include "ops/plan.h"
#include "ops/sparse.h"

namespace keyfold {
namespace {

Tensor count_up(int64_t length, Device device) {
  const Tensor numbers = Tensor::empty({length}, DType::Int64);
  std::iota(numbers.data<int64_t>(), numbers.data<int64_t>() + length, 0);
  return numbers.to(device);
}

Shape sparse_axes(const COO& coo) {
  return coo.shape().slice(0, static_cast<int>(coo.indices().shape()[0]));
}

/// The number of places, unless it passes int64.
std::optional<int64_t> count_places(const Shape& limits) {
  int64_t product = 1;
  for (const int64_t limit : limits) {
    if (__builtin_mul_overflow(product, std::max<int64_t>(limit, 1), &product)) return std::nullopt;
  }
  return std::find(limits.begin(), limits.end(), 0) == limits.end() ? product : 0;
}

/// The row-major position that each column of `indices` names.
Ids flatten(const Tensor& indices, const Shape& limits) {
  const std::optional<int64_t> positions = count_places(limits);
  if (!positions) fail<MemoryError>("an array of shape ", limits, " is too large to address");
  const Tensor aligned = arrange(indices, indices.shape());
  const Shape shape = {aligned.shape()[1], aligned.shape()[0]};
  const Tuples tuples = {
      .indices = aligned.view(shape, {aligned.strides()[1], aligned.strides()[0]}),
      .limits = limits,
      .scales = row_major_strides(limits, 1),
      .position_scales = {0},
      .label = {"indices.T", shape}};
  return {backend_for(indices.device()).locate(tuples), {*positions}, {"indices", {shape[0]}}};
}

/// Keys that sort as the columns of `indices` do.
Ids sort_keys(const Tensor& indices, const Shape& limits) {
  if (count_places(limits)) return flatten(indices, limits);
  // There are more than 2^63 places, but each half of the axes takes at most one value per entry.
  const Tensor ranks = Tensor::empty({2, indices.shape()[1]}, DType::Int64, indices.device());
  const std::array<int, 3> bounds = {0, limits.size() / 2, limits.size()};
  Shape counts;
  for (int half = 0; half < 2; ++half) {
    const int first = bounds[half];
    const int last = bounds[half + 1];
    const Ids keys = sort_keys(narrow(indices, 0, first, last - first), limits.slice(first, last));
    const Plan plan = select_keys(keys).plan;
    backend_for(ranks.device()).copy(PlanAccess::keys(plan), select_row(ranks, half));
    counts.push_back(plan.num_segments());
  }
  return flatten(ranks, counts);
}

/// The columns of `matrix` that `ids` names.
Tensor gather_columns(const Tensor& matrix, const Ids& ids) {
  const Shape shape = {matrix.shape()[0], ids.values.size()};
  const Tensor out = Tensor::empty({shape[0], shape[1], 1}, matrix.dtype(), matrix.device());
  backend_for(out.device()).gather(arrange(matrix, {shape[0], matrix.shape()[1], 1}), ids, out);
  return out.reshape(shape);
}

Tensor last_positions(const Plan& plan) {
  const Groups& groups = PlanAccess::groups(plan);
  const Tensor order = groups.order.has_storage() ? groups.order : plan.order();
  const Ids ends = {narrow(groups.offsets, 0, 1, groups.count()), {.limit = groups.size, .low = 1}};
  return gather_columns(order.reshape({1, groups.size}), ends).reshape({groups.count(), 1});
}

}  // namespace

Selection select_keys(const Ids& ids) {
  const Device device = ids.values.device();
  Groups groups = backend_for(device).group(ids, GroupLayout::Compact);
  const int64_t count = groups.count();
  Tensor keys = std::exchange(groups.keys, {});
  if (!keys.has_storage()) keys = count_up(count, device);
  return {PlanAccess::make(std::move(groups), count, ids.label.shape), keys, ids.rule.limit};
}

Ids dense_positions(const COO& coo) { return flatten(coo.indices(), sparse_axes(coo)); }

Places::Places(const COO& coo)
    : coo_(coo),
      plan_(select_keys(sort_keys(coo.indices(), sparse_axes(coo))).plan),
      last_(last_positions(plan_)) {}

Tensor Places::coordinates(int64_t first_axis, int64_t axes) const {
  const Ids entries = {last_.reshape({last_.size()}), {coo_.indices().shape()[1]}};
  return gather_columns(narrow(coo_.indices(), 0, first_axis, axes), entries);
}

Tensor Places::indices() const {
  return coordinates(0, coo_.indices().shape()[0]).to(DType::Int64);
}

Tensor Places::crows() const {
  return Plan(select_row(coordinates(0, 1), 0), coo_.shape()[0]).offsets();
}

Tensor Places::cols() const { return select_row(coordinates(1, 1), 0).to(DType::Int64); }

COO as_elements(const COO& coo) {
  const Tensor& indices = coo.indices();
  const int given = sparse_axes(coo).size();
  if (given == coo.shape().size()) return coo;
  const Shape& blocks = coo.values().shape();
  const Tensor all =
      Tensor::empty({coo.shape().size(), coo.values().size()}, DType::Int64, indices.device());
  for (int axis = 0; axis < coo.shape().size() && all.size() > 0; ++axis) {
    // Each coordinate varies along one axis of the values, and repeats along the others.
    const int varying = std::max(0, axis - given + 1);
    const Tensor along =
        varying == 0 ? select_row(indices, axis) : count_up(blocks[varying], indices.device());
    const Shape split = split_axes(blocks, varying, varying + 1);
    backend_for(all.device())
        .copy(along.view(split, {0, along.strides()[0], 0}), select_row(all, axis).reshape(split));
  }
  return SparseAccess::coo(all, coo.values().reshape({coo.values().size()}), coo.shape());
}

RankedRows rank_rows(const COO& coo) {
  const Tensor indices = Tensor::empty(coo.indices().shape(), DType::Int64, coo.values().device());
  const Backend& backend = backend_for(indices.device());
  backend.copy(coo.indices(), indices);
  const Tensor rows = select_row(indices, 0);
  const Selection selection = select_keys({rows, {coo.shape()[0]}, {"indices[0]", rows.shape()}});
  backend.copy(PlanAccess::keys(selection.plan), rows);
  return {selection.keys, indices};
}

}  // namespace keyfold
