// Sorting, merging and rewriting the indices of a COO.
#include <bit>
#include <numeric>

#include "core/arrays/layout.h"
#include "ops/call.h"
#include "ops/plan.h"
#include "ops/primitives.h"
#include "ops/segment_ids.h"
#include "ops/sparse.h"

namespace keyfold {
namespace {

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

/// The row-major position that each column of `indices` names, in an array of shape `padded`.
Ids flatten(const Tensor& indices, const Shape& limits, const Shape& padded) {
  const std::optional<int64_t> positions = count_places(padded);
  if (!positions) fail<MemoryError>("an array of shape ", limits, " is too large to address");
  const Tensor transposed = with_axis_first(aligned(indices), 1);
  const Shape& shape = transposed.shape();
  const Tuples tuples = {.indices = transposed,
                         .limits = limits,
                         .scales = row_major_strides(padded, 1),
                         .position_scales = {0},
                         .label = {"indices.T", shape}};
  return {backend_for(indices.device()).locate(tuples), {*positions}, {"indices", {shape[0]}}};
}

/// Keys that sort as the columns of `indices` do.
Ids sort_keys(const Tensor& indices, const Shape& limits) {
  if (count_places(limits)) return flatten(indices, limits, limits);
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
  return flatten(ranks, counts, counts);
}

/// `limits`, with each axis after the first as long as its field can count.
Shape padded_to_fields(Shape limits, const Shape& field_bytes) {
  for (int axis = 1; axis < limits.size(); ++axis) {
    limits[axis] = int64_t{1} << 8 * field_bytes[axis];
  }
  return limits;
}

/// The width of the unsigned type that holds each coordinate, if together they fit in one key.
/// Sorted keys then show their coordinates, which spares a gather from all over memory for each.
std::optional<Shape> choose_fields(const Shape& limits) {
  Shape bytes;
  for (const int64_t limit : limits) {
    const auto bits = std::bit_width(static_cast<uint64_t>(std::max<int64_t>(limit - 1, 1)));
    bytes.push_back(std::bit_ceil(static_cast<unsigned>(bits + 7) / 8));
  }
  if (std::accumulate(bytes.begin(), bytes.end(), int64_t{0}) > 8) return std::nullopt;
  if (!count_places(padded_to_fields(limits, bytes))) return std::nullopt;
  return bytes;
}

Ids place_keys(const COO& coo, const std::optional<Shape>& field_bytes) {
  const Shape limits = sparse_axes(coo);
  if (!field_bytes) return sort_keys(coo.indices(), limits);
  return flatten(coo.indices(), limits, padded_to_fields(limits, *field_bytes));
}

/// One field of each of `keys`, a contiguous Int64 vector.
Tensor view_field(const Tensor& keys, const Shape& field_bytes, int axis) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::array kTypes = {DType::UInt8, DType::UInt16, DType::UInt32, DType::UInt64};
  const int64_t offset =
      std::accumulate(field_bytes.begin() + axis + 1, field_bytes.end(), int64_t{0});
  return part_of_each(keys, offset,
                      kTypes[std::countr_zero(static_cast<unsigned>(field_bytes[axis]))]);
}

Tensor gather(const Tensor& vector, const Ids& ids) {
  const Tensor out = Tensor::empty({1, ids.values.size(), 1}, vector.dtype(), vector.device());
  backend_for(out.device()).gather(arrange(vector, {1, vector.size(), 1}), ids, out);
  return out.reshape({out.size()});
}

}  // namespace

SelectedKeys select_keys(const Ids& ids) {
  const Device device = ids.values.device();
  Groups groups = backend_for(device).group(ids, GroupLayout::Compact);
  const int64_t count = groups.count();
  Tensor keys = std::exchange(groups.keys, {});
  if (!keys.has_storage()) keys = count_up(count, device);
  return {PlanAccess::make(std::move(groups), count, ids.label.shape), keys, ids.rule.limit};
}

Ids dense_positions(const COO& coo) {
  return flatten(coo.indices(), sparse_axes(coo), sparse_axes(coo));
}

Places::Places(const COO& coo)
    : coo_(coo),
      field_bytes_(choose_fields(sparse_axes(coo))),
      selection_(select_keys(place_keys(coo, field_bytes_))) {}

Tensor Places::last() const {
  const Groups& groups = PlanAccess::groups(plan());
  const Ids ends = {narrow(groups.offsets, 0, 1, groups.count()), {.limit = groups.size, .low = 1}};
  return gather(groups.order.has_storage() ? groups.order : plan().order(), ends)
      .reshape({groups.count(), 1});
}

Tensor Places::coordinates(int axis) const {
  if (field_bytes_) return view_field(selection_.keys, *field_bytes_, axis);
  const Tensor given = select_row(coo_.indices(), axis);
  return gather(given, flat_ids("indices", last(), {given.size()}));
}

Tensor Places::indices() const {
  const int axes = sparse_axes(coo_).size();
  Tensor indices = Tensor::empty({axes, plan().num_segments()}, DType::Int64, plan().device());
  for (int axis = 0; axis < axes; ++axis) {
    backend_for(indices.device()).copy(coordinates(axis), select_row(indices, axis));
  }
  return indices;
}

Tensor Places::crows() const { return Plan(coordinates(0), coo_.shape()[0]).offsets(); }

Tensor Places::cols() const { return coordinates(1).to(DType::Int64); }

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
  const SelectedKeys selection =
      select_keys({rows, {coo.shape()[0]}, {"indices[0]", rows.shape()}});
  backend.copy(PlanAccess::keys(selection.plan), rows);
  Shape shape = sparse_axes(coo);
  shape[0] = selection.keys.size();
  const Ids places = flatten(indices, shape, shape);
  const int64_t count = rows.size();
  const Tensor entries =
      backend.filled({1, places.rule.limit, 1}, DType::Int64, Element::of(count));
  backend.assign({count_up(count, rows.device()).reshape({1, count, 1}), entries, entries}, places);
  return {selection.keys, entries.reshape({places.rule.limit, 1})};
}

}  // namespace keyfold
