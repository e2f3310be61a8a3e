#include "keyfold/segment.h"

#include "arrays.h"
#include "function.h"
#include "keyfold/sampled_dot.h"
#include "segment_ids.h"

namespace keyfold::python {
namespace {

nb::object segment_reduce(Arg x, Arg ids, Arg num_segments, Arg reduce, Arg axis, Arg rows,
                          Arg weights, Arg fill, Arg dtype, Arg invalid, Arg out, Arg skipna,
                          Arg where) {
  Invocation call("segment_reduce", x);
  const Tensor values = call.array(x, "x");
  const SegmentIds keys = to_segment_ids(call, ids);
  const auto segments = to_optional_integer(num_segments, "num_segments");
  const Reduce reduction = to_reduce(reduce, segments_take);
  const SegmentOptions options = {to_integer(axis, "axis"),
                                  call.optional_indices(rows, "rows"),
                                  call.optional_array(weights, "weights"),
                                  to_optional_scalar(fill, "fill"),
                                  to_optional_dtype(dtype),
                                  to_invalid(invalid),
                                  call.out(out),
                                  to_flag(skipna, "skipna"),
                                  call.optional_array(where, "where")};
  return call.run(
      [&] { return keyfold::segment_reduce(values, keys, segments, reduction, options); });
}

nb::object segment_softmax(Arg x, Arg ids, Arg num_segments, Arg axis, Arg invalid) {
  Invocation call("segment_softmax", x);
  const Tensor values = call.array(x, "x");
  const SegmentIds keys = to_segment_ids(call, ids);
  const auto segments = to_optional_integer(num_segments, "num_segments");
  const SoftmaxOptions options = {to_integer(axis, "axis"), to_invalid(invalid)};
  return call.run([&] { return keyfold::segment_softmax(values, keys, segments, options); });
}

template <bool kTakesRoot>
nb::object spread(Arg x, Arg ids, Arg num_segments, Arg axis, Arg correction, Arg invalid,
                  Arg skipna, Arg where) {
  Invocation call(kTakesRoot ? "segment_std" : "segment_var", x);
  const Tensor values = call.array(x, "x");
  const SegmentIds keys = to_segment_ids(call, ids);
  const auto segments = to_optional_integer(num_segments, "num_segments");
  const VarOptions options = {to_integer(axis, "axis"), to_real(correction, "correction"),
                              to_invalid(invalid), to_flag(skipna, "skipna"),
                              call.optional_array(where, "where")};
  return call.run(
      [&] { return (kTakesRoot ? segment_std : segment_var)(values, keys, segments, options); });
}

nb::object sampled_dot(Arg a, Arg b, Arg a_rows, Arg b_rows, Arg invalid) {
  Invocation call("sampled_dot", a);
  const Tensor left = call.array(a, "a");
  const Tensor right = call.array(b, "b");
  const SegmentIds left_rows = to_segment_ids(call, a_rows, "a_rows");
  const auto right_rows = call.optional_indices(b_rows, "b_rows");
  const SampledDotOptions options = {to_invalid(invalid)};
  return call.run(
      [&] { return keyfold::sampled_dot(left, right, left_rows, right_rows, options); });
}

void bind_unsorted(nb::module_& module, const char* name,
                   Tensor (*reduce)(const Tensor&, const SegmentIds&, int64_t)) {
  module.def(
      name,
      [name, reduce](Arg x, Arg ids, Arg num_segments) {
        Invocation call(name, x);
        const Tensor values = call.array(x, "x");
        const SegmentIds keys = to_segment_ids(call, ids, "segment_ids");
        const int64_t segments = to_integer(num_segments, "num_segments");
        return call.run([&] { return reduce(values, keys, segments); });
      },
      nb::arg().none(), nb::arg().none(), nb::arg().none());
}

}  // namespace

void bind_segment(nb::module_& module) {
  bind_function(module, "segment_reduce", segment_reduce);
  bind_function(module, "segment_softmax", segment_softmax);
  bind_function(module, "segment_var", spread<false>);
  bind_function(module, "segment_std", spread<true>);
  bind_function(module, "sampled_dot", sampled_dot);
  bind_unsorted(module, "unsorted_segment_sum", unsorted_segment_sum);
  bind_unsorted(module, "unsorted_segment_prod", unsorted_segment_prod);
  bind_unsorted(module, "unsorted_segment_min", unsorted_segment_min);
  bind_unsorted(module, "unsorted_segment_max", unsorted_segment_max);
}

}  // namespace keyfold::python
