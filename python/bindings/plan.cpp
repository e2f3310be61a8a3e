#include "ops/plan.h"

#include <nanobind/stl/optional.h>

#include "arrays.h"
#include "function.h"
#include "ops/planned_rows.h"
#include "segment_ids.h"
#include "tensor.h"

namespace keyfold::python {
namespace {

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

nb::list plan_key_columns(const Plan& self, Arg stream) {
  const GpuScope scope(stream);
  nb::list columns;
  for (Tensor& column : Invocation::unlocked([&] { return self.keys(); })) {
    columns.append(nb::cast(std::move(column)));
  }
  return columns;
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

void bind_plan(nb::module_& module) {
  nb::class_<Plan>(module, "Plan")
      .def_prop_ro("num_segments", &Plan::num_segments)
      .def_prop_ro("shape", [](const Plan& self) { return from_shape(self.shape()); })
      .def_prop_ro("gpu", plan_gpu)
      .def_prop_ro("kept", [](const Plan& self) { return rows_of(self).kept(); })
      .def("with_rows", plan_with_rows, nb::arg().none(), nb::arg().none())
      .def("transposed", plan_transposed, nb::arg(), nb::arg().none())
      .def("key_columns", plan_key_columns, nb::arg().none())
      .def("part", plan_part, nb::arg(), nb::arg().none());
  bind_function(module, "plan", plan);
  bind_function(module, "plan_from_offsets", plan_from_offsets);
  bind_function(module, "plan_from_keys", plan_from_keys);
}

}  // namespace keyfold::python
