#include "keyfold/segment.h"

#include <nanobind/stl/optional.h>

#include "arrays.h"
#include "function.h"
#include "keyfold/sampled_dot.h"
#include "ops/plan.h"
#include "ops/planned_rows.h"
#include "segment_ids.h"
#include "tensor.h"

namespace keyfold::python {
namespace {

using Arg = nb::handle;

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

Plan plan(Arg ids, Arg num_segments, Arg invalid) {
  Invocation call("Plan", ids);
  const Tensor keys = call.indices(ids, "ids");
  const auto segments = to_optional_integer(num_segments, "num_segments");
  const PlanOptions options = {to_invalid(invalid)};
  return Invocation::unlocked([&] { return Plan(keys, segments, options); });
}

Plan plan_from_offsets(Arg offsets) {
  Invocation call("Plan.from_offsets", offsets);
  const Tensor values = call.indices(offsets, "offsets");
  return Invocation::unlocked([&] { return Plan::from_offsets(values); });
}

Plan plan_from_keys(Arg columns) {
  Invocation call("Plan.from_keys", columns[0]);
  std::vector<Tensor> tensors;
  for (const nb::handle column : columns) tensors.push_back(call.indices(column, "a column"));
  return Invocation::unlocked([&] { return Plan::from_keys(tensors); });
}

Plan plan_with_rows(const Plan& self, Arg rows, Arg invalid) {
  Invocation call("Plan", rows);
  const Tensor given = call.indices(rows, "rows");
  const Invalid rule = to_invalid(invalid);
  const bool is_list = nb::isinstance<nb::list>(rows) || nb::isinstance<nb::tuple>(rows);
  return Invocation::unlocked(
      [&] { return PlanAccess::with_rows(self, is_list ? given.to(self.device()) : given, rule); });
}

const PlannedRows& rows_of(const Plan& self) {
  const PlannedRows* rows = PlanAccess::rows(self);
  if (rows == nullptr) fail<ValueError>("this Plan has no rows");
  return *rows;
}

std::optional<Plan> plan_transposed(const Plan& self, int64_t length, Arg stream) {
  const GpuScope scope(stream);
  return Invocation::unlocked([&] { return rows_of(self).transposed(length); });
}

Tensor plan_part(const Plan& self, Arg name, Arg stream) {
  const std::string_view part = to_text(name, "part");
  const GpuScope scope(stream);
  return Invocation::unlocked([&] {
    if (part == "counts") return self.counts();
    if (part == "offsets") return self.offsets();
    if (part == "firsts") return PlanAccess::first_positions(self);
    if (part == "rows") return rows_of(self).copy_by_position();
    return part == "order" ? self.order() : PlanAccess::keys(self);
  });
}

nb::object plan_gpu(const Plan& self) {
  return self.device().kind == DeviceKind::Cpu ? nb::none() : nb::cast(self.device().index);
}

}  // namespace

SegmentIds to_segment_ids(Invocation& call, nb::handle ids, const char* argument) {
  if (!is_plain_numpy(ids)) {
    const nb::object native = nb::getattr(ids, "_native", ids);
    if (nb::isinstance<Plan>(native)) return nb::cast<Plan>(native);
  }
  return call.indices(ids, argument);
}

void bind_segment(nb::module_& module) {
  nb::class_<Plan>(module, "Plan")
      .def_prop_ro("num_segments", &Plan::num_segments)
      .def_prop_ro("shape", [](const Plan& self) { return from_shape(self.shape()); })
      .def_prop_ro("gpu", plan_gpu)
      .def_prop_ro("kept", [](const Plan& self) { return rows_of(self).kept(); })
      .def("with_rows", plan_with_rows, nb::arg().none(), nb::arg().none())
      .def("transposed", plan_transposed, nb::arg(), nb::arg().none())
      .def("part", plan_part, nb::arg(), nb::arg().none());
  bind_function(module, "plan", plan);
  bind_function(module, "plan_from_offsets", plan_from_offsets);
  bind_function(module, "plan_from_keys", plan_from_keys);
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
