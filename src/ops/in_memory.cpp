#include "ops/in_memory.h"

#include <cstdlib>
#include <utility>

#include "core/arrays/layout.h"
#include "ops/call.h"
#include "ops/segment_ids.h"

namespace keyfold {
namespace {

/// The axes from `first` on as one, if their strides allow.
std::optional<Tensor> as_row(const Tensor& data, int first) {
  const Tensor row =
      data.view(data.shape().slice(first, data.rank()), data.strides().slice(first, data.rank()));
  return view_as(row, {row.size()});
}

/// Repeats each tuple along the next of the axes that it names whole.
void repeat_tuples(IndexedAxes& axes, int64_t length) {
  const int last = axes.tuples.rank() - 1;
  axes.tuples = axes.tuples.view(with_axis(axes.tuples.shape(), last, length),
                                 with_axis(axes.tuples.strides(), last, 0));
  axes.own_axes.push_back(axes.first_whole++);
}

}  // namespace

IndexedAxes axes_of_tuples(const Tensor& indices, int batch_dims) {
  IndexedAxes axes = {
      indices, {}, batch_dims, batch_dims + static_cast<int>(indices.shape().back())};
  for (int axis = 0; axis < indices.rank() - 1; ++axis) {
    axes.own_axes.push_back(axis < batch_dims ? axis : IndexedAxes::kNone);
  }
  return axes;
}

IndexedAxes axes_of_elements(const Tensor& indices, int axis) {
  IndexedAxes axes = {.first_entry = axis, .first_whole = indices.rank()};
  Shape shape;
  Strides strides;
  for (int each = 0; each < indices.rank(); ++each) {
    if (indices.shape()[each] == 1) continue;  // This leaves room for the tuples' axis.
    shape.push_back(indices.shape()[each]);
    strides.push_back(indices.strides()[each]);
    axes.own_axes.push_back(each == axis ? IndexedAxes::kNone : each);
  }
  axes.tuples = indices.view(shape.append(Shape{1}), strides.append(Strides{0}));
  return axes;
}

std::optional<InMemory> locate_in_memory(const Backend& backend, const Tensor& data,
                                         IndexedAxes axes) {
  axes.tuples = aligned(axes.tuples);
  std::optional<Tensor> row;
  while (!(row = as_row(data, axes.first_whole))) {
    if (axes.tuples.rank() == kMaxRank) return std::nullopt;
    repeat_tuples(axes, data.shape()[axes.first_whole]);
  }

  const int64_t width = itemsize(data.dtype());
  Shape scales;
  int64_t below = 0;
  int64_t places = 1;
  for (int axis = 0; axis < axes.first_whole; ++axis) {
    const int64_t last = data.shape()[axis] - 1;
    scales.push_back(last == 0 ? 0 : data.strides()[axis] / width);
    below -= std::min<int64_t>(last * scales[axis], 0);
    places += std::abs(last * scales[axis]);
  }

  const int end_entry = axes.first_entry + static_cast<int>(axes.tuples.shape().back());
  Tuples tuples = {.indices = axes.tuples,
                   .limits = data.shape().slice(axes.first_entry, end_entry),
                   .scales = scales.slice(axes.first_entry, end_entry),
                   .rule = {.wrap = true, .drop_below = true, .drop_above = true},
                   .base = below};
  for (const int64_t axis : axes.own_axes) {
    tuples.position_scales.push_back(axis == IndexedAxes::kNone ? 0 : scales[axis]);
  }
  return InMemory{
      data.view({1, places, row->size()}, {0, width, row->strides()[0]}, -below * width),
      {backend.locate(tuples), rule_for(Invalid::Drop, places)}};
}

}  // namespace keyfold
