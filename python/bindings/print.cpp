#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "invocation.h"
#include "print/printer.h"
#include "tensor.h"

namespace keyfold::python {
namespace {

std::optional<bool> to_optional_bool(nb::handle value, const char* argument) {
  if (value.is_none()) return std::nullopt;
  const std::string type = type_name_of(value);
  if (type != "bool" && !type.starts_with("numpy.bool")) {
    fail<TypeError>(argument, " is of type ", type, "; pass True or False");
  }
  return to_flag(value, argument);
}

/// From a tuple in the order of PrintOptions' members.
PrintOptions to_options(nb::handle options) {
  return {to_optional_integer(options[0], "precision"),
          to_optional_integer(options[1], "threshold"),
          to_optional_integer(options[2], "edgeitems"), to_optional_bool(options[3], "sci_mode"),
          to_optional_integer(options[4], "linewidth")};
}

/// From keyfold._printing's `_Printer`.
print::Printer to_printer(nb::handle printer) {
  return {to_text(printer[0], "prefix"), print::current_style(to_options(printer[1])),
          to_flag(printer[2], "stop_gradient")};
}

/// From keyfold._excerpts' `Excerpt`, whose shape is None if its elements are all there are.
print::Excerpt to_excerpt(Invocation& call, nb::handle excerpt) {
  const Tensor elements = call.optional_array(excerpt[0], "x").value_or(Tensor());
  if (excerpt[1].is_none()) return {elements};
  return {elements, to_shape(excerpt[1], "the shape")};
}

std::string print_dense(nb::handle printer, nb::handle excerpt) {
  const nb::object elements = excerpt[0];
  Invocation call("to_string", elements);
  const print::Printer native = to_printer(printer);
  const print::Excerpt array = to_excerpt(call, excerpt);
  return Invocation::unlocked([&] { return native.dense(array); });
}

std::string print_sparse(nb::handle printer, nb::handle shape, const nb::dict& excerpts) {
  const nb::object values = excerpts["values"][0];
  Invocation call("to_string", values);
  const print::Printer native = to_printer(printer);
  const Shape lengths = to_shape(shape, "the shape");
  std::vector<print::Part> parts;
  for (const auto [name, excerpt] : excerpts) {
    parts.push_back({to_text(name, "a part"), to_excerpt(call, excerpt)});
  }
  return Invocation::unlocked([&] { return native.sparse(lengths, parts); });
}

std::string print_selected_rows(nb::handle printer, nb::handle rows, nb::handle excerpt) {
  const nb::object elements = excerpt[0];
  Invocation call("to_string", elements);
  const print::Printer native = to_printer(printer);
  const print::Excerpt values = to_excerpt(call, excerpt);
  const Tensor ids = call.indices(rows, "rows");
  return Invocation::unlocked([&] { return native.selected_rows(ids, values); });
}

/// `model` is any array of the tensor's type on its device.
std::string print_distributed(nb::handle printer, nb::handle excerpt, nb::handle model,
                              nb::handle mesh_shape, const std::vector<int64_t>& process_ids,
                              const std::vector<std::string>& dim_names,
                              const std::vector<std::string>& placements) {
  Invocation call("to_string", model);
  const Tensor local = call.array(model, "x");
  const print::Printer native = to_printer(printer);
  const print::Excerpt global = to_excerpt(call, excerpt);
  const ProcessMesh mesh = {to_shape(mesh_shape, "the mesh"), process_ids, dim_names};
  return Invocation::unlocked(
      [&] { return native.distributed(global, local.dtype(), local.device(), mesh, placements); });
}

}  // namespace

void bind_print(nb::module_& module) {
  module.def("set_printoptions", [](nb::handle options) {
    const OperatorName name("set_printoptions");
    set_printoptions(to_options(options));
  });
  module.def("print_style", [](nb::handle overrides) {
    const OperatorName name("printoptions");
    const print::Style style = print::current_style(to_options(overrides));
    return nb::make_tuple(style.precision, style.threshold, style.edgeitems, style.sci_mode,
                          style.linewidth);
  });
  module.def("shown_shape", [](nb::handle shape, nb::handle options) {
    const OperatorName name("to_string");
    return from_shape(print::shown_shape(to_shape(shape, "the shape"),
                                         print::current_style(to_options(options))));
  });
  module.def("print_dense", print_dense);
  module.def("print_sparse", print_sparse);
  module.def("print_selected_rows", print_selected_rows);
  module.def("print_distributed", print_distributed);
}

}  // namespace keyfold::python
