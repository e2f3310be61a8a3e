// The commonest call under keyfold.torch.enable(), with its checks, in one step. On a small graph
// those checks would take longer in Python than the sums do here.
#include <cstring>
#include <optional>

#include "arrays.h"
#include "bindings.h"
#include "core/arrays/layout.h"
#include "invocation.h"
#include "keyfold/scatter.h"

namespace keyfold::python {
namespace {

/// `index` in the shape of `values`, if it is a vector along the axis or an expanded one.
std::optional<Tensor> spread(const Tensor& index, const Tensor& values, int axis, bool is_vector) {
  if (is_vector ? index.rank() != 1 : index.shape() != values.shape()) return std::nullopt;
  const int own_axis = is_vector ? 0 : axis;
  if (index.shape()[own_axis] != values.shape()[axis]) return std::nullopt;
  for (int other = 0; other < index.rank(); ++other) {
    if (other != own_axis && index.shape()[other] > 1 && index.strides()[other] != 0) {
      return std::nullopt;
    }
  }
  Strides strides;
  for (int each = 0; each < values.rank(); ++each) {
    strides.push_back(each == axis ? index.strides()[own_axis] : 0);
  }
  return index.view(values.shape(), strides);
}

bool is_in_range(const Tensor& index, int axis, int64_t limit) {
  const auto* first = index.data<const std::byte>();
  const int64_t length = index.shape()[axis];
  const int64_t stride = index.strides()[axis];
  bool is_outside = false;
  for (int64_t at = 0; at < length; ++at) {
    int64_t id = 0;
    std::memcpy(&id, first + at * stride, sizeof id);
    is_outside |= id < 0 || id >= limit;
  }
  return !is_outside;
}

/// Adds in place, to arrays that come as DLPack capsules. Returns false, having changed nothing,
/// for any call that is not of the plainest kind.
bool add_slices(nb::handle data_capsule, int axis, nb::handle index_capsule,
                nb::handle values_capsule, bool is_vector) {
  const Tensor data = from_capsule(data_capsule, "data");
  const Tensor given = from_capsule(index_capsule, "index");
  const Tensor values = from_capsule(values_capsule, "values");
  const bool is_float = data.dtype() == DType::Float32 || data.dtype() == DType::Float64;
  if (!is_float || values.dtype() != data.dtype() || given.dtype() != DType::Int64) return false;
  if (axis < -data.rank() || axis >= data.rank() || values.rank() != data.rank()) return false;
  if (axis < 0) axis += data.rank();
  Shape reached = values.shape();
  reached[axis] = data.shape()[axis];
  if (reached != data.shape() || values.size() == 0 || !data.is_contiguous()) return false;
  if (may_overlap(data, given) || may_overlap(data, values)) return false;
  const auto index = spread(given, values, axis, is_vector);
  if (!index || !is_in_range(*index, axis, data.shape()[axis])) return false;
  Invocation::unlocked([&] {
    return scatter_elements(data, *index, values, Reduce::Sum, {axis, Invalid::Drop, data});
  });
  return true;
}

}  // namespace

void bind_add_slices(nb::module_& module) { module.def("add_slices", add_slices); }

}  // namespace keyfold::python
