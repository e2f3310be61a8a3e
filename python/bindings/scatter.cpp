#include "keyfold/scatter.h"

#include "core/arrays/dtypes.h"
#include "function.h"
#include "invocation.h"
#include "ops/scatter_mean.h"

namespace keyfold::python {
namespace {

/// Python's numbers have no width, so updates given as such take the type of `data`.
Tensor to_updates(Invocation& call, Arg updates, DType dtype) {
  Tensor given = call.array(updates, "updates");
  PyObject* object = updates.ptr();
  const bool untyped = PyList_Check(object) || PyTuple_Check(object) || PyLong_Check(object) ||
                       PyFloat_CheckExact(object) || PyComplex_CheckExact(object);
  if (!untyped || is_float8(dtype) ||
      (given.size() > 0 && kind_of(given.dtype()) > kind_of(dtype))) {
    return given;
  }
  Tensor converted = given.to(dtype);
  if (is_integer(dtype) && converted.to_vector<double>() != given.to_vector<double>()) {
    fail<ValueError>("updates has a value that ", dtype, ", the type of data, cannot hold");
  }
  return converted;
}

nb::object scatter_nd(Arg data, Arg indices, Arg updates, Arg reduce, Arg invalid, Arg out) {
  Invocation call("scatter_nd", data);
  const Tensor start = call.array(data, "data");
  const Tensor places = call.indices(indices, "indices");
  const Tensor values = to_updates(call, updates, start.dtype());
  const Reduce reduction = to_reduce(reduce, scatters_take);
  const ScatterNdOptions options = {to_invalid(invalid), call.out(out)};
  return call.run([&] { return keyfold::scatter_nd(start, places, values, reduction, options); });
}

nb::object scatter_elements(Arg data, Arg indices, Arg updates, Arg reduce, Arg axis, Arg invalid,
                            Arg out) {
  Invocation call("scatter_elements", data);
  const Tensor start = call.array(data, "data");
  const Tensor places = call.indices(indices, "indices");
  const Tensor values = to_updates(call, updates, start.dtype());
  const Reduce reduction = to_reduce(reduce, scatters_take);
  const ScatterElementsOptions options = {to_integer(axis, "axis"), to_invalid(invalid),
                                          call.out(out)};
  return call.run(
      [&] { return keyfold::scatter_elements(start, places, values, reduction, options); });
}

/// Without an axis, the indices are tuples as in scatter_nd.
nb::object scatter_mean(Arg data, Arg indices, Arg updates, Arg axis) {
  Invocation call("scatter_mean", data);
  const Tensor start = call.array(data, "data");
  const Tensor places = call.indices(indices, "indices");
  const Tensor values = call.array(updates, "updates");
  const auto along = axis.is_none() ? std::nullopt : std::optional(to_integer(axis, "axis"));
  const auto add = [&](const Tensor& to, const Tensor& terms) {
    return along ? keyfold::scatter_elements(to, places, terms, Reduce::Sum, {*along})
                 : keyfold::scatter_nd(to, places, terms, Reduce::Sum);
  };
  return call.run([&] {
    Tensor out = Tensor::empty(start.shape(), start.dtype());
    keyfold::scatter_mean(start, values, add, out);
    return out;
  });
}

nb::object gather_nd(Arg data, Arg indices, Arg batch_dims, Arg invalid) {
  Invocation call("gather_nd", data);
  const Tensor source = call.array(data, "data");
  const Tensor places = call.indices(indices, "indices");
  const GatherNdOptions options = {to_integer(batch_dims, "batch_dims"), to_invalid(invalid)};
  return call.run([&] { return keyfold::gather_nd(source, places, options); });
}

nb::object gather_elements(Arg data, Arg indices, Arg axis, Arg invalid) {
  Invocation call("gather_elements", data);
  const Tensor source = call.array(data, "data");
  const Tensor places = call.indices(indices, "indices");
  const GatherElementsOptions options = {to_integer(axis, "axis"), to_invalid(invalid)};
  return call.run([&] { return keyfold::gather_elements(source, places, options); });
}

}  // namespace

void bind_scatter(nb::module_& module) {
  bind_function(module, "scatter_nd", scatter_nd);
  bind_function(module, "scatter_elements", scatter_elements);
  bind_function(module, "scatter_mean", scatter_mean);
  bind_function(module, "gather_nd", gather_nd);
  bind_function(module, "gather_elements", gather_elements);
}

}  // namespace keyfold::python
