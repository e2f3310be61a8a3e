// scan, its rule, and the programs of fused bodies.
#include "ops/scan/scan.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <chrono>

#include "arrays.h"
#include "core/scan/program.h"
#include "function.h"
#include "invocation.h"
#include "ops/call.h"
#include "tensor.h"

namespace keyfold::python {
namespace {

using Tensors = std::vector<Tensor>;
using Value = ProgramBuilder::Value;

/// Shapes and Specs as plain data, with -1 for an unknown dimension.
using PlainShape = std::optional<std::vector<int64_t>>;
using PlainSpec = std::pair<PlainShape, std::string_view>;

PartialShape from_plain(const PlainShape& shape) {
  return shape ? PartialShape(Shape(*shape)) : std::nullopt;
}
PlainShape to_plain(const PartialShape& shape) {
  return shape ? PlainShape({shape->begin(), shape->end()}) : std::nullopt;
}
Spec from_plain(const PlainSpec& spec) {
  return {from_plain(spec.first), parse_dtype(spec.second)};
}
PlainSpec to_plain(const Spec& spec) { return {to_plain(spec.shape), name(spec.dtype)}; }
Value from_plain(int value) { return static_cast<Value>(value); }
int to_plain(Value value) { return static_cast<int>(value); }

template <class T>
auto all_from_plain(const std::vector<T>& items) {
  std::vector<decltype(from_plain(items[0]))> converted(items.size());
  for (size_t index = 0; index < items.size(); ++index) converted[index] = from_plain(items[index]);
  return converted;
}

std::vector<PlainSpec> all_to_plain(const std::vector<Spec>& specs) {
  std::vector<PlainSpec> converted(specs.size());
  for (size_t index = 0; index < specs.size(); ++index) converted[index] = to_plain(specs[index]);
  return converted;
}

bool is_sequence(Arg value) { return PyTuple_Check(value.ptr()) || PyList_Check(value.ptr()); }

template <class T>
OneOrEach<T> to_option(Arg value, const char* argument, T (*convert)(Arg, const char*)) {
  const bool is_vector = !PyLong_Check(value.ptr()) && nb::hasattr(value, "ndim") &&
                         to_integer(value.attr("ndim"), argument) == 1;
  if (!is_sequence(value) && !is_vector) return convert(value, argument);
  std::vector<T> each;
  for (const Arg item : value) each.push_back(convert(item, argument));
  return each;
}

ScanOptions to_options(Arg input_axes, Arg input_reverse, Arg output_axes, Arg output_reverse) {
  return {to_option(input_axes, "input_axes", to_integer),
          to_option(input_reverse, "input_reverse", to_flag),
          to_option(output_axes, "output_axes", to_integer),
          to_option(output_reverse, "output_reverse", to_flag)};
}

/// The arrays of one scan. The first that belongs to a library decides the kind of the results.
class Arrays {
 public:
  Arrays(Arg states, Arg inputs) : first_(first_array(states, inputs)), call_("scan", first_) {
    if (!first_.is_none()) first_tensor_ = call_.array(first_, "a state or input");
    states_ = adopt(states, "state ");
    inputs_ = adopt(inputs, "input ");
  }

  const Tensors& states() const { return states_; }
  const Tensors& inputs() const { return inputs_; }

  Tensors adopt(Arg values, const std::string& kind) {
    Tensors tensors;
    for (const Arg value : values) {
      const std::string argument = kind + std::to_string(tensors.size());
      const bool is_known = first_tensor_.has_storage() && value.is(first_);
      tensors.push_back(is_known ? first_tensor_ : call_.array(value, argument.c_str()));
    }
    return tensors;
  }

  /// Other libraries than NumPy refuse some strides, and know no read-only memory.
  nb::tuple to_python(const Tensors& tensors) const {
    const bool takes_views = is_plain_numpy(first_) || first_.is_none();
    nb::list arrays;
    for (const Tensor& tensor : tensors) {
      arrays.append(call_.result(takes_views ? tensor : plain(tensor)));
    }
    return nb::tuple(arrays);
  }

  nb::tuple to_python(const ScanResult& result) const {
    return nb::make_tuple(to_python(result.states), to_python(result.outputs));
  }

 private:
  static nb::object first_array(Arg states, Arg inputs) {
    for (const Arg values : {states, inputs}) {
      for (const Arg value : values) {
        if (is_library_array(value)) return nb::borrow(value);
      }
    }
    return nb::none();
  }

  static Tensor plain(const Tensor& tensor) {
    return tensor.writable() ? tensor.contiguous() : clone(tensor);
  }

  nb::object first_;
  Invocation call_;
  Tensor first_tensor_;
  Tensors states_;
  Tensors inputs_;
};

nb::tuple scan_program(Arg program, Arg states, Arg inputs, Arg input_axes, Arg input_reverse,
                       Arg output_axes, Arg output_reverse, Arg captures) {
  Arrays arrays(states, inputs);
  const FusedScan fused(nb::cast<Program>(program), arrays.states(), arrays.inputs(),
                        to_options(input_axes, input_reverse, output_axes, output_reverse),
                        arrays.adopt(captures, "captured array "));
  // Taking the GIL may mean waiting for another thread, so it is done seldom.
  constexpr std::chrono::milliseconds kPollInterval(100);
  auto last_poll = std::chrono::steady_clock::now();
  const auto poll = [&] {
    if (std::chrono::steady_clock::now() - last_poll < kPollInterval) return;
    const nb::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    last_poll = std::chrono::steady_clock::now();
  };
  return arrays.to_python(Invocation::unlocked([&] { return fused.run(poll); }));
}

/// `body` is a function, or the trace of a fused one.
nb::tuple scan(Arg body, Arg states, Arg inputs, Arg input_axes, Arg input_reverse, Arg output_axes,
               Arg output_reverse) {
  if (!PyCallable_Check(body.ptr())) {
    return scan_program(body.attr("program"), states, inputs, input_axes, input_reverse,
                        output_axes, output_reverse, body.attr("captures"));
  }
  Arrays arrays(states, inputs);
  nb::object function = nb::borrow(body);
  if (!arrays.inputs().empty() && arrays.inputs()[0].size() == 0) {
    // The zeros that stand in for a step are not the user's, and deserve no warning.
    function = nb::module_::import_("numpy").attr("errstate")(nb::arg("all") = "ignore")(body);
  }
  const auto step = [&](const Tensors& arguments) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    const nb::object returned = function(*arrays.to_python(arguments));
    if (returned.is_none()) return Tensors();
    return arrays.adopt(is_sequence(returned) ? returned : nb::make_tuple(returned), "result ");
  };
  return arrays.to_python(
      keyfold::scan(step, arrays.states(), arrays.inputs(),
                    to_options(input_axes, input_reverse, output_axes, output_reverse)));
}

/// `rule` maps a list of plain Specs to another.
nb::tuple infer_scan(Arg rule, Arg states, Arg inputs, Arg input_axes, Arg input_reverse,
                     Arg output_axes, Arg output_reverse) {
  const OperatorName name("scan");
  const auto specs = [](Arg list) {
    return all_from_plain(nb::cast<std::vector<PlainSpec>>(list));
  };
  const auto step = [&](const std::vector<Spec>& given) {
    return specs(rule(all_to_plain(given)));
  };
  const infer::ScanResult result =
      infer::scan(step, specs(states), specs(inputs),
                  to_options(input_axes, input_reverse, output_axes, output_reverse));
  return nb::make_tuple(all_to_plain(result.states), all_to_plain(result.outputs));
}

/// The tracer passes keyfold's own names, which need no call back into Python.
DType to_kind(Arg dtype) {
  return nb::isinstance<nb::str>(dtype) ? parse_dtype(nb::cast<std::string_view>(dtype))
                                        : to_dtype(dtype);
}

void bind_program(nb::module_& module) {
  nb::class_<Program>(module, "Program")
      .def("serialize",
           [](const Program& program) {
             const std::string bytes = program.serialize();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def_static("deserialize", [](const nb::bytes& bytes) {
        return Program::deserialize({bytes.c_str(), bytes.size()});
      });

  using Builder = ProgramBuilder;
  using Values = const std::vector<int>&;
  nb::class_<Builder> builder(module, "ProgramBuilder");
  for (const auto& [role, declare] : {std::pair("state", &Builder::state),
                                      {"input", &Builder::input},
                                      {"capture", &Builder::capture}}) {
    builder.def(role, [declare = declare](Builder& self, Arg dtype) {
      return to_plain((self.*declare)(to_kind(dtype)));
    });
  }
  builder.def(nb::init<>())
      .def("constant",
           [](Builder& self, Arg value) {
             return to_plain(self.constant(Invocation("fuse", value).array(value, "a constant")));
           })
      .def(
          "apply",
          [](Builder& self, std::string_view op, Values operands,
             const std::vector<int64_t>& attributes) {
            return to_plain(self.apply(parse_op(op), all_from_plain(operands), attributes));
          },
          nb::arg(), nb::arg(), nb::arg("attributes") = nb::tuple())
      .def("cast", [](Builder& self, int value,
                      Arg dtype) { return to_plain(self.cast(from_plain(value), to_kind(dtype))); })
      .def("dtype",
           [](const Builder& self, int value) { return name(self.dtype(from_plain(value))); })
      .def("finish", [](const Builder& self, Values new_states, Values emitted) {
        return self.finish(all_from_plain(new_states), all_from_plain(emitted));
      });

  // The builder has checked the node by the time the tracer asks for its shape.
  module.def("node_shape", [](std::string_view op, const std::vector<PlainShape>& operands,
                              const std::vector<int64_t>& attributes) {
    return to_plain(result_shape(parse_op(op), all_from_plain(operands), attributes));
  });
}

}  // namespace

void bind_scan(nb::module_& module) {
  bind_program(module);
  bind_function(module, "scan", scan);
  bind_function(module, "scan_program", scan_program);
  bind_function(module, "infer_scan", infer_scan);
  bind_function(
      module, "describe", +[](Arg value, Arg argument) {
        return to_plain(
            Invocation("scan", value).array(value, to_text(argument, "").data()).spec());
      });
}

}  // namespace keyfold::python
