// The Python classes hold the user's own arrays. These functions check them, and do the index side
// of each conversion; they return keyfold Tensors.
#include "ops/sparse.h"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include "function.h"
#include "invocation.h"
#include "segment_ids.h"
#include "tensor.h"

namespace keyfold::python {
namespace {

auto check_coo(Arg indices, Arg values, Arg shape) {
  Invocation call("COO", values);
  const Tensor data = call.array(values, "values");
  const Tensor places = call.indices(indices, "indices");
  const Shape lengths = to_shape(shape, "shape");
  Invocation::unlocked([&] { return COO(places, data, lengths); });
  return std::tuple(places, data, from_shape(lengths));
}

auto check_csr(Arg crows, Arg cols, Arg values, Arg shape) {
  Invocation call("CSR", values);
  const Tensor data = call.array(values, "values");
  const Tensor starts = call.indices(crows, "crows");
  const Tensor columns = call.indices(cols, "cols");
  const Shape lengths = to_shape(shape, "shape");
  Invocation::unlocked([&] { return CSR(starts, columns, data, lengths); });
  return std::tuple(starts, columns, data, from_shape(lengths));
}

auto check_selected_rows(Arg rows, Arg values, Arg height) {
  Invocation call("SelectedRows", values);
  const Tensor data = call.array(values, "values");
  const Tensor ids = call.indices(rows, "rows");
  const int64_t length = to_integer(height, "height");
  Invocation::unlocked([&] { return SelectedRows(ids, data, length); });
  return std::tuple(ids, data, length);
}

/// Runs f(coo) without the GIL, for a keyfold.COO.
template <class F>
auto with_coo(const char* operator_name, Arg coo, F f) {
  const nb::object values = coo.attr("values");
  Invocation call(operator_name, values);
  const Tensor data = call.array(values, "values");
  const COO native = SparseAccess::coo(call.indices(coo.attr("indices"), "indices"), data,
                                       to_shape(coo.attr("shape"), "shape"));
  return Invocation::unlocked([&] { return f(native); });
}

Reduce checked_reduce(const char* operator_name, Arg reduce) {
  const OperatorName name(operator_name);
  return to_reduce(reduce);
}

/// The arguments of keyfold._sparse.parts.merged, after the values.
auto merge_by(const Places& places, Reduce merging) {
  return std::tuple(places.plan(), merging == Reduce::None ? places.last() : Tensor(),
                    name(merging));
}

auto coalesce(Arg coo, Arg reduce) {
  const Reduce asked = checked_reduce("coalesce", reduce);
  return with_coo("coalesce", coo, [&](const COO& native) {
    const Reduce merging = merging_reduce(native.values().dtype(), asked);
    const Places places(native);
    return std::tuple(places.indices(), merge_by(places, merging));
  });
}

auto compress(Arg coo, Arg reduce) {
  const Reduce asked = checked_reduce("to_csr", reduce);
  return with_coo("to_csr", coo, [&](const COO& native) {
    require_matrix(native.shape());
    const Reduce merging = merging_reduce(native.values().dtype(), asked);
    const Places places(as_elements(native));
    return std::tuple(places.crows(), places.cols(), merge_by(places, merging));
  });
}

auto densify(Arg coo) {
  return with_coo("to_dense", coo, [](const COO& native) {
    const Reduce merging = merging_reduce(native.values().dtype(), Reduce::Sum);
    const Ids positions = dense_positions(native);
    return std::tuple(positions.values, positions.rule.limit, name(merging));
  });
}

Tensor indices_of_elements(Arg coo) {
  return with_coo("to_scipy", coo, [](const COO& native) { return as_elements(native).indices(); });
}

auto ranked_rows(Arg coo) {
  return with_coo("to_selected_rows", coo, [](const COO& native) {
    const RankedRows ranked = rank_rows(native);
    return std::tuple(ranked.rows, ranked.entries);
  });
}

Tensor expand(Arg crows, Arg cols, Arg values, Arg shape) {
  Invocation call("to_coo", values);
  const Tensor data = call.array(values, "values");
  const CSR csr = SparseAccess::csr(call.indices(crows, "crows"), call.indices(cols, "cols"), data,
                                    to_shape(shape, "shape"));
  return Invocation::unlocked([&] { return csr.to_coo().indices(); });
}

auto select(Arg x, Arg ids, Arg num_segments, Arg reduce, Arg axis, Arg rows, Arg weights, Arg fill,
            Arg dtype, Arg invalid, Arg out, Arg skipna, Arg where) {
  Invocation call("segment_reduce", x);
  const Tensor values = call.array(x, "x");
  const SegmentIds segments = to_segment_ids(call, ids);
  const std::optional<int64_t> count = to_optional_integer(num_segments, "num_segments");
  const Reduce reduction = to_reduce(reduce, segments_take);
  const SegmentOptions options = {to_integer(axis, "axis"),
                                  call.optional_indices(rows, "rows"),
                                  call.optional_array(weights, "weights"),
                                  to_optional_scalar(fill, "fill"),
                                  to_optional_dtype(dtype),
                                  to_invalid(invalid),
                                  call.optional_array(out, "out"),
                                  to_flag(skipna, "skipna"),
                                  call.optional_array(where, "where")};
  const SelectedKeys selection = Invocation::unlocked(
      [&] { return select_segments(values, segments, count, reduction, options); });
  return std::tuple(selection.plan, selection.keys, selection.limit);
}

}  // namespace

void bind_sparse(nb::module_& module) {
  nb::module_ sparse = module.def_submodule("sparse");
  bind_function(sparse, "check_coo", check_coo);
  bind_function(sparse, "check_csr", check_csr);
  bind_function(sparse, "check_selected_rows", check_selected_rows);
  bind_function(sparse, "coalesce", coalesce);
  bind_function(sparse, "compress", compress);
  bind_function(sparse, "densify", densify);
  bind_function(sparse, "indices_of_elements", indices_of_elements);
  bind_function(sparse, "ranked_rows", ranked_rows);
  bind_function(sparse, "expand", expand);
  bind_function(sparse, "select", select);
}

}  // namespace keyfold::python
