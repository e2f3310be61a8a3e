#include "invocation.h"

#include "arrays.h"
#include "core/runtime/float_mode.h"

namespace keyfold::python {
namespace {

[[noreturn]] void refuse(nb::handle value, const char* argument, const char* wanted) {
  PyErr_Clear();
  fail<TypeError>(argument, " is of type ", type_name_of(value), "; pass ", wanted);
}

// Never released: a static object would outlive the interpreter. The GIL guards it.
nb::handle array_helpers;

nb::object array_helper(const char* name) { return array_helpers.attr(name); }

}  // namespace

void set_array_helpers(nb::handle helpers) { array_helpers = helpers.inc_ref(); }

std::string type_name_of(nb::handle value) { return nb::inst_name(value).c_str(); }

bool is_library_array(nb::handle value) {
  return is_plain_numpy(value) || nb::cast<bool>(array_helper("is_library_array")(value));
}

int64_t to_integer(nb::handle value, const char* argument) {
  const nb::object index = nb::steal(PyNumber_Index(value.ptr()));
  if (!index.is_valid()) refuse(value, argument, "an integer");
  int overflow = 0;
  const int64_t integer = PyLong_AsLongLongAndOverflow(index.ptr(), &overflow);
  if (overflow != 0) {
    fail<ValueError>(argument, " is ", nb::str(index).c_str(), "; it must fit in int64");
  }
  return integer;
}

std::optional<int64_t> to_optional_integer(nb::handle value, const char* argument) {
  if (value.is_none()) return std::nullopt;
  return to_integer(value, argument);
}

double to_real(nb::handle value, const char* argument) {
  const double real = PyFloat_AsDouble(value.ptr());
  if (PyErr_Occurred() != nullptr) refuse(value, argument, "a real number");
  return real;
}

bool to_flag(nb::handle value, const char* argument) {
  if (PyNumber_Check(value.ptr()) == 0) refuse(value, argument, "True or False");
  const int truth = PyObject_IsTrue(value.ptr());
  if (truth < 0) refuse(value, argument, "True or False");
  return truth != 0;
}

std::string_view to_text(nb::handle value, const char* argument) {
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
  if (text == nullptr) refuse(value, argument, "a string");
  return {text, static_cast<size_t>(size)};
}

std::optional<Scalar> to_optional_scalar(nb::handle value, const char* argument) {
  if (value.is_none()) return std::nullopt;
  const StandardFloatMode float_mode;
  const nb::object number = nb::hasattr(value, "item") && nb::hasattr(value, "ndim") &&
                                    to_integer(value.attr("ndim"), argument) == 0
                                ? value.attr("item")()
                                : nb::borrow(value);
  if (PyLong_Check(number.ptr())) {
    const nb::int_ integer(number);
    if (int64_t fits = 0; nb::try_cast(integer, fits)) return fits;
    if (uint64_t fits = 0; nb::try_cast(integer, fits)) return fits;
  }
  if (PyComplex_Check(number.ptr())) {
    return std::complex<double>(PyComplex_RealAsDouble(number.ptr()),
                                PyComplex_ImagAsDouble(number.ptr()));
  }
  return to_real(number, argument);
}

std::optional<DType> to_optional_dtype(nb::handle value, const char* argument) {
  if (value.is_none()) return std::nullopt;
  if (const auto dtype = from_numpy_dtype(value, argument)) return dtype;
  const nb::object text = array_helper("dtype_name")(value, OperatorName::current(), argument);
  return parse_dtype(to_text(text, argument));
}

Invocation::Invocation(const char* operator_name, nb::handle first)
    : name_(operator_name), first_(first) {
  if (is_plain_numpy(first)) return;
  stream_ = array_helper("current_stream")(first);
  if (!stream_.is_none()) gpu_scope_.emplace(stream_);
}

Tensor Invocation::adopt(nb::handle value, const char* argument, bool holds_indices) {
  std::optional<Tensor> tensor = from_numpy(value, argument);
  if (!tensor && nb::isinstance<Tensor>(value)) tensor = nb::cast<Tensor>(value);
  if (!tensor) {
    const StandardFloatMode float_mode;  // Making an array of a list may convert its numbers.
    const nb::object adopted =
        array_helper("borrow")(value, stream_, holds_indices, OperatorName::current(), argument);
    tensor = from_numpy(adopted, argument);
    if (!tensor && nb::isinstance<Tensor>(adopted)) tensor = nb::cast<Tensor>(adopted);
    if (!tensor) tensor = from_capsule(adopted, argument);
    const bool has_no_device = PyList_Check(value.ptr()) || PyTuple_Check(value.ptr()) ||
                               PyLong_Check(value.ptr()) || PyFloat_Check(value.ptr());
    if (has_no_device && device_) tensor = tensor->to(*device_);
  }
  if (!device_) device_ = tensor->device();
  return *std::move(tensor);
}

Tensor Invocation::array(nb::handle value, const char* argument) {
  return adopt(value, argument, false);
}

std::optional<Tensor> Invocation::optional_array(nb::handle value, const char* argument) {
  if (value.is_none()) return std::nullopt;
  return array(value, argument);
}

Tensor Invocation::indices(nb::handle value, const char* argument) {
  return adopt(value, argument, true);
}

std::optional<Tensor> Invocation::optional_indices(nb::handle value, const char* argument) {
  if (value.is_none()) return std::nullopt;
  return indices(value, argument);
}

std::optional<Tensor> Invocation::out(nb::handle value) {
  if (value.is_none()) return std::nullopt;
  out_ = value;
  if (auto tensor = from_numpy(value, "out")) return tensor;
  return array(array_helper("open_out")(value, OperatorName::current()), "out");
}

nb::object Invocation::result(const Tensor& tensor) const {
  if (out_.is_valid()) {
    if (is_plain_numpy(out_) && from_numpy(out_, "out")) return nb::borrow(out_);
    return array_helper("close_out")(out_, tensor);
  }
  if (is_plain_numpy(first_)) return to_numpy(tensor);
  return array_helper("like")(first_, tensor);
}

}  // namespace keyfold::python
