#include "ops/addressing.h"

#include "core/arrays/layout.h"
#include "ops/call.h"
#include "ops/segment_ids.h"

namespace keyfold {
namespace {

/// `split` is the data as (outer, limit, inner).
Addressing by_tuples(Tuples tuples, const Shape& split) {
  const Shape shape = tuples.indices.shape();
  tuples.indices = aligned(tuples.indices);
  return {tuples, element_count(shape.slice(0, shape.size() - 1)), split[1], split[0], split[2]};
}

Addressing by_ids(const char* argument, const Tensor& indices, IdRule rule, const Shape& split) {
  rule.limit = split[1];
  return {flat_ids(argument, indices, rule), indices.size(), split[1], split[0], split[2]};
}

}  // namespace

Addressing address_tuples(const Shape& data, const Tensor& indices, int batch_dims,
                          const IdRule& rule) {
  const int last = batch_dims + static_cast<int>(indices.shape().back());
  const Shape split = split_axes(data, 0, last);
  if (batch_dims == 0 && last == 1) return by_ids("indices", indices, rule, split);
  const Shape scales = row_major_strides(data.slice(0, last), 1);
  Shape position_scales = scales.slice(0, batch_dims);
  while (position_scales.size() < indices.rank() - 1) position_scales.push_back(0);
  const Tuples tuples = {
      indices, data.slice(batch_dims, last), scales.slice(batch_dims, last), position_scales,
      rule,    {"indices", indices.shape()}};
  return by_tuples(tuples, split);
}

Addressing address_elements(const Shape& data, const Tensor& indices, int axis, const IdRule& rule,
                            const char* argument) {
  // Where one index is repeated along a whole axis of data, that axis moves as a row.
  Shape distinct = indices.shape();
  const auto repeats = [&](int each) {
    return indices.size() > 0 && distinct[each] == data[each] &&
           (distinct[each] == 1 || indices.strides()[each] == 0);
  };
  int first = 0;
  int last = data.size();
  while (first < axis && repeats(first)) distinct[first++] = 1;
  while (last > axis + 1 && repeats(last - 1)) distinct[--last] = 1;
  const Shape split = split_axes(data, first, last);
  if (last - first == 1) {
    return by_ids(argument, indices.view(distinct, indices.strides()), rule, split);
  }

  const Shape scales = row_major_strides(data.slice(first, last), 1);
  Tuples tuples = {.limits = {data[axis]},
                   .scales = {scales[axis - first]},
                   .rule = rule,
                   .label = {argument, distinct}};
  Shape shape;
  Strides strides;
  for (int each = first; each < last; ++each) {
    if (distinct[each] == 1) continue;  // This leaves room for the tuples' axis at any rank.
    shape.push_back(distinct[each]);
    strides.push_back(indices.strides()[each]);
    tuples.position_scales.push_back(each == axis ? 0 : scales[each - first]);
  }
  shape.push_back(1);
  strides.push_back(0);
  tuples.indices = indices.view(shape, strides);
  return by_tuples(tuples, split);
}

}  // namespace keyfold
