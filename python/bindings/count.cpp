#include "keyfold/count.h"

#include "function.h"
#include "invocation.h"

namespace keyfold::python {
namespace {

PyObject* bin_error = nullptr;

nb::object int_bincount(Arg x, Arg low, Arg high, Arg dtype, Arg invalid) {
  Invocation call("int_bincount", x);
  const Tensor values = call.indices(x, "x");
  const int64_t first = to_integer(low, "low");
  const int64_t last = to_integer(high, "high");
  const auto counts = to_optional_dtype(dtype);
  const IntBincountOptions options = {to_invalid(invalid)};
  return call.run([&] { return keyfold::int_bincount(values, first, last, counts, options); });
}

nb::object bincount(Arg x, Arg weights, Arg minlength, Arg axis, Arg out) {
  Invocation call("bincount", x);
  const Tensor values = call.indices(x, "x");
  const auto amounts = call.optional_array(weights, "weights");
  const int64_t least = to_integer(minlength, "minlength");
  const BincountOptions options = {to_optional_integer(axis, "axis"), call.out(out)};
  try {
    return call.run([&] { return keyfold::bincount(values, amounts, least, options); });
  } catch (const IndexError& error) {
    PyErr_SetString(bin_error, error.what());
    throw nb::python_error();
  }
}

}  // namespace

void bind_count(nb::module_& module) {
  bin_error = PyErr_NewExceptionWithDoc(
      "keyfold._count.BinError",
      "A value without a bin: keyfold's IndexError, which code written for NumPy catches too.",
      nb::make_tuple(nb::handle(PyExc_IndexError), nb::handle(PyExc_ValueError)).ptr(), nullptr);
  module.attr("BinError") = nb::handle(bin_error);
  bind_function(module, "int_bincount", int_bincount);
  bind_function(module, "bincount", bincount);
}

}  // namespace keyfold::python
