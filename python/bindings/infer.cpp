// The shape and type rules. A Spec goes back to Python as its shape and the name of its type.
#include <nanobind/stl/string_view.h>

#include "function.h"
#include "invocation.h"
#include "keyfold/count.h"
#include "keyfold/cumulative.h"
#include "keyfold/sampled_dot.h"
#include "keyfold/scatter.h"
#include "keyfold/segment.h"
#include "keyfold/sparse.h"
#include "tensor.h"

namespace keyfold::python {
namespace {

std::optional<Shape> to_partial_shape(Arg shape, const char* argument) {
  if (shape.is_none()) return std::nullopt;
  return to_shape(shape, argument, true);
}

/// From a Spec, or from an array, whose data is not read.
Spec to_spec(Arg value, const char* argument, bool holds_indices = false) {
  if (nb::hasattr(value, "shape") && nb::hasattr(value, "dtype")) {
    return {to_partial_shape(value.attr("shape"), argument),
            to_dtype(value.attr("dtype"), argument)};
  }
  Invocation call(OperatorName::current(), value);
  return (holds_indices ? call.indices(value, argument) : call.array(value, argument)).spec();
}

Spec to_index_spec(Arg value, const char* argument) { return to_spec(value, argument, true); }

std::optional<Spec> to_optional_spec(Arg value, const char* argument, bool holds_indices = false) {
  if (value.is_none()) return std::nullopt;
  return to_spec(value, argument, holds_indices);
}

nb::tuple from_spec(const Spec& spec) {
  if (!spec.shape) return nb::make_tuple(nb::none(), name(spec.dtype));
  nb::list shape;
  for (const int64_t length : *spec.shape) {
    shape.append(length == kUnknown ? nb::none() : nb::cast(length));
  }
  return nb::make_tuple(nb::tuple(shape), name(spec.dtype));
}

nb::tuple spec(Arg shape, Arg dtype) {
  const OperatorName name("Spec");
  return from_spec({to_partial_shape(shape, "shape"), to_dtype(dtype)});
}

nb::tuple segment_reduce(Arg x, Arg ids, Arg num_segments, Arg reduce, Arg axis, Arg rows,
                         Arg weights, Arg fill, Arg dtype, Arg invalid, Arg sparse, Arg out,
                         Arg skipna, Arg where) {
  const OperatorName name("segment_reduce");
  const auto rule =
      to_flag(sparse, "sparse") ? infer::sparse_segment_reduce : infer::segment_reduce;
  return from_spec(
      rule(to_spec(x, "x"), to_index_spec(ids, "ids"),
           to_optional_integer(num_segments, "num_segments"), to_reduce(reduce, segments_take),
           {to_integer(axis, "axis"), to_optional_spec(rows, "rows", true),
            to_optional_spec(weights, "weights"), to_optional_scalar(fill, "fill"),
            to_optional_dtype(dtype), to_invalid(invalid), to_optional_spec(out, "out"),
            to_flag(skipna, "skipna"), to_optional_spec(where, "where")}));
}

nb::tuple segment_softmax(Arg x, Arg ids, Arg num_segments, Arg axis, Arg invalid) {
  const OperatorName name("segment_softmax");
  return from_spec(infer::segment_softmax(to_spec(x, "x"), to_index_spec(ids, "ids"),
                                          to_optional_integer(num_segments, "num_segments"),
                                          {to_integer(axis, "axis"), to_invalid(invalid)}));
}

template <bool kTakesRoot>
nb::tuple spread(Arg x, Arg ids, Arg num_segments, Arg axis, Arg correction, Arg invalid,
                 Arg skipna, Arg where) {
  const OperatorName name(kTakesRoot ? "segment_std" : "segment_var");
  return from_spec(infer::segment_var(to_spec(x, "x"), to_index_spec(ids, "ids"),
                                      to_optional_integer(num_segments, "num_segments"),
                                      {to_integer(axis, "axis"), to_real(correction, "correction"),
                                       to_invalid(invalid), to_flag(skipna, "skipna")},
                                      to_optional_spec(where, "where")));
}

nb::tuple sampled_dot(Arg a, Arg b, Arg a_rows, Arg b_rows, Arg invalid) {
  const OperatorName name("sampled_dot");
  return from_spec(infer::sampled_dot(to_spec(a, "a"), to_spec(b, "b"),
                                      to_index_spec(a_rows, "a_rows"),
                                      to_index_spec(b_rows, "b_rows"), {to_invalid(invalid)}));
}

void bind_unsorted(nb::module_& module, const char* operator_name,
                   decltype(&infer::unsorted_segment_sum) rule) {
  const auto run = [=](Arg x, Arg segment_ids, Arg num_segments) {
    const OperatorName name(operator_name);
    return from_spec(rule(to_spec(x, "x"), to_index_spec(segment_ids, "segment_ids"),
                          to_optional_integer(num_segments, "num_segments")));
  };
  module.def(operator_name, run, nb::arg().none(), nb::arg().none(), nb::arg().none());
}

nb::tuple scatter_nd(Arg data, Arg indices, Arg updates, Arg reduce, Arg invalid, Arg out) {
  const OperatorName name("scatter_nd");
  return from_spec(infer::scatter_nd(to_spec(data, "data"), to_index_spec(indices, "indices"),
                                     to_spec(updates, "updates"), to_reduce(reduce, scatters_take),
                                     {to_invalid(invalid), to_optional_spec(out, "out")}));
}

nb::tuple scatter_elements(Arg data, Arg indices, Arg updates, Arg reduce, Arg axis, Arg invalid,
                           Arg out) {
  const OperatorName name("scatter_elements");
  return from_spec(infer::scatter_elements(
      to_spec(data, "data"), to_index_spec(indices, "indices"), to_spec(updates, "updates"),
      to_reduce(reduce, scatters_take),
      {to_integer(axis, "axis"), to_invalid(invalid), to_optional_spec(out, "out")}));
}

nb::tuple gather_nd(Arg data, Arg indices, Arg batch_dims, Arg invalid) {
  const OperatorName name("gather_nd");
  return from_spec(infer::gather_nd(to_spec(data, "data"), to_index_spec(indices, "indices"),
                                    {to_integer(batch_dims, "batch_dims"), to_invalid(invalid)}));
}

nb::tuple gather_elements(Arg data, Arg indices, Arg axis, Arg invalid) {
  const OperatorName name("gather_elements");
  return from_spec(infer::gather_elements(to_spec(data, "data"), to_index_spec(indices, "indices"),
                                          {to_integer(axis, "axis"), to_invalid(invalid)}));
}

nb::tuple int_bincount(Arg x, Arg low, Arg high, Arg dtype, Arg invalid) {
  const OperatorName name("int_bincount");
  return from_spec(infer::int_bincount(to_index_spec(x, "x"), to_integer(low, "low"),
                                       to_integer(high, "high"), to_optional_dtype(dtype),
                                       {to_invalid(invalid)}));
}

nb::tuple bincount(Arg x, Arg weights, Arg minlength, Arg axis, Arg out) {
  const OperatorName name("bincount");
  return from_spec(
      infer::bincount(to_index_spec(x, "x"), to_optional_spec(weights, "weights"),
                      to_integer(minlength, "minlength"),
                      {to_optional_integer(axis, "axis"), to_optional_spec(out, "out")}));
}

nb::tuple cumulative(Arg operator_name, Arg x, Arg reduce, Arg axis, Arg exclusive, Arg reverse,
                     Arg segments, Arg decay, Arg dtype, Arg out, Arg initial, Arg by, Arg skipna) {
  const OperatorName name(to_text(operator_name, "name").data());
  return from_spec(infer::cumulative(
      to_spec(x, "x"), to_reduce(reduce, cumulative_takes),
      {to_integer(axis, "axis"), to_flag(exclusive, "exclusive"), to_flag(reverse, "reverse"),
       to_optional_spec(segments, "segments", true), to_optional_spec(decay, "decay"),
       to_optional_dtype(dtype), to_optional_spec(out, "out"), to_optional_spec(initial, "initial"),
       to_optional_spec(by, "by", true), to_flag(skipna, "skipna")}));
}

}  // namespace

void bind_infer(nb::module_& module) {
  bind_function(module, "spec", spec);
  nb::module_ rules = module.def_submodule("infer");
  bind_function(rules, "segment_reduce", segment_reduce);
  bind_function(rules, "segment_softmax", segment_softmax);
  bind_function(rules, "segment_var", spread<false>);
  bind_function(rules, "segment_std", spread<true>);
  bind_function(rules, "sampled_dot", sampled_dot);
  bind_unsorted(rules, "unsorted_segment_sum", infer::unsorted_segment_sum);
  bind_unsorted(rules, "unsorted_segment_prod", infer::unsorted_segment_prod);
  bind_unsorted(rules, "unsorted_segment_min", infer::unsorted_segment_min);
  bind_unsorted(rules, "unsorted_segment_max", infer::unsorted_segment_max);
  bind_function(rules, "scatter_nd", scatter_nd);
  bind_function(rules, "scatter_elements", scatter_elements);
  bind_function(rules, "gather_nd", gather_nd);
  bind_function(rules, "gather_elements", gather_elements);
  bind_function(rules, "int_bincount", int_bincount);
  bind_function(rules, "bincount", bincount);
  bind_function(rules, "cumulative", cumulative);
}

}  // namespace keyfold::python
