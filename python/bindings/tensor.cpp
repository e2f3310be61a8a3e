#include "tensor.h"

#include <nanobind/stl/string.h>

#include <charconv>

#include "arrays.h"
#include "dlpack.h"
#include "invocation.h"
#include "ops/backends.h"
#include "ops/call.h"

namespace keyfold::python {
namespace {

using namespace nb::literals;

constexpr const char* kTensorDocstring =
    R"(A strided array that owns or borrows its memory, and speaks DLPack both ways.

Args:
    data: An array, whose memory is borrowed, or a list. Without it there is no storage.

Raises:
    TypeError: `data` is no array of a type that keyfold has.

Examples:
    >>> kf.Tensor([1.5, 2.5]).to("float16").numpy()
    array([1.5, 2.5], dtype=float16)
)";

Device to_device(nb::handle value) {
  const std::string_view text = to_text(value, "device");
  if (text == "cpu") return {};
  Device device = {DeviceKind::Cuda};
  if (text == "cuda") return device;
  if (text.starts_with("cuda:")) {
    const auto [end, error] = std::from_chars(text.begin() + 5, text.end(), device.index);
    if (error == std::errc() && end == text.end() && device.index >= 0) return device;
  }
  fail<ValueError>("device is \"", text, R"("; use "cpu", "cuda" or "cuda:1")");
}

const Tensor& with_storage(const Tensor& tensor) {
  if (!tensor.has_storage()) fail<ValueError>("the tensor has no storage; make it from an array");
  return tensor;
}

/// Work on a keyfold Tensor runs on the default stream, so that is the one that waits for `data`.
Tensor adopt(nb::handle data) { return Invocation("Tensor", nb::none()).array(data, "data"); }

Tensor empty(nb::handle shape, nb::handle dtype, nb::handle device) {
  const OperatorName name("Tensor.empty");
  return Tensor::empty(to_shape(shape, "shape"), to_dtype(dtype), to_device(device));
}

Tensor converted(const Tensor& tensor, DType dtype, Device device, bool must_copy) {
  return Invocation::unlocked([&] {
    const Tensor result = tensor.to(dtype).to(device);
    return must_copy && result.data() == tensor.data() ? clone(result) : result;
  });
}

Tensor convert(const Tensor& self, nb::handle dtype, nb::handle device, nb::handle copy) {
  const OperatorName name("Tensor.to");
  return converted(self, to_optional_dtype(dtype).value_or(self.dtype()),
                   device.is_none() ? self.device() : to_device(device), to_flag(copy, "copy"));
}

/// Makes the consumer's stream, in DLPack's notation, wait for the work that writes `tensor`.
void order_before(const Tensor& tensor, nb::handle stream) {
  constexpr int64_t kNoWait = -1;
  constexpr int64_t kDefaultStream = 1;
  const int64_t handle = to_optional_integer(stream, "stream").value_or(kDefaultStream);
  if (tensor.device().kind == DeviceKind::Cpu || handle == kNoWait) return;
  hand_over(tensor, handle == kDefaultStream ? nullptr : reinterpret_cast<void*>(handle));
}

nb::object export_capsule(const Tensor& self, nb::handle stream, nb::handle max_version,
                          nb::handle dl_device, nb::handle copy) {
  const OperatorName name("Tensor.__dlpack__");
  Tensor tensor = with_storage(self);
  const Device device = dl_device.is_none() ? self.device() : from_dlpack_device(dl_device);
  const bool must_copy = !copy.is_none() && to_flag(copy, "copy");
  if (device != self.device() && !copy.is_none() && !must_copy) {
    throw nb::buffer_error("moving the tensor to another device needs a copy");
  }
  const bool is_copy = must_copy || device != self.device();
  if (is_copy) tensor = converted(self, self.dtype(), device, true);
  order_before(tensor, stream);
  return to_capsule(tensor, max_version, is_copy);
}

/// For a library whose arrays never change, but whose capsules do not say so.
Tensor borrow_read_only(nb::handle capsule) {
  const auto lent = std::make_shared<Tensor>(from_capsule(capsule, "an array"));
  return Tensor::borrow(lent->data<const void>(), lent->shape(), lent->dtype(),
                        {lent->strides(), lent->device(), lent});
}

Tensor reshape(const Tensor& self, nb::handle shape) {
  const OperatorName name("Tensor.reshape");
  return self.reshape(to_shape(shape, "shape"));
}

nb::object as_numpy(const Tensor& self) {
  const OperatorName name("Tensor.numpy");
  return to_numpy(with_storage(self));
}

void bind_properties(nb::class_<Tensor>& tensor) {
  tensor.def_prop_ro("shape", [](const Tensor& self) { return from_shape(self.shape()); })
      .def_prop_ro("strides", [](const Tensor& self) { return from_shape(self.strides()); })
      .def_prop_ro("ndim", &Tensor::rank)
      .def_prop_ro("size", &Tensor::size)
      .def_prop_ro("device", [](const Tensor& self) { return join_text(self.device()); })
      .def_prop_ro("_dtype_name", [](const Tensor& self) { return join_text(self.dtype()); });
}

void bind_protocols(nb::class_<Tensor>& tensor) {
  tensor
      .def("__array__",
           [](const Tensor& self, const nb::args& dtype, const nb::kwargs& options) {
             return as_numpy(self).attr("__array__")(*dtype, **options);
           })
      .def("__dlpack__", export_capsule, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", [](const Tensor& self) {
        return nb::make_tuple(dlpack_device_type(self.device()), self.device().index);
      });
}

}  // namespace

Shape to_shape(nb::handle value, const char* argument, bool allow_unknown) {
  if (PySequence_Check(value.ptr()) == 0 || PyUnicode_Check(value.ptr())) {
    fail<TypeError>(argument, " is of type ", type_name_of(value), "; pass a tuple of lengths");
  }
  const std::string entry = join_text("a dimension of ", argument);
  Shape shape;
  for (const nb::handle item : value) {
    shape.push_back(allow_unknown && item.is_none() ? kUnknown : to_integer(item, entry.c_str()));
    if (shape.back() < (allow_unknown ? kUnknown : 0)) {
      fail<ValueError>(entry, " is ", shape.back(), "; it must be 0 or more",
                       allow_unknown ? ", or None" : "");
    }
  }
  return shape;
}

nb::tuple from_shape(const Shape& shape) {
  nb::list entries;
  for (const int64_t entry : shape) entries.append(entry);
  return nb::tuple(entries);
}

DType to_dtype(nb::handle value, const char* argument) {
  const std::optional<DType> dtype = to_optional_dtype(value, argument);
  if (!dtype) fail<TypeError>(argument, " is None; name a type, like \"float32\"");
  return *dtype;
}

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor> tensor(module, "Tensor", kTensorDocstring);
  tensor
      .def(
          "__init__",
          [](Tensor* self, nb::handle data) {
            new (self) Tensor(data.is_none() ? Tensor() : adopt(data));
          },
          "data"_a = nb::none())
      .def_static("from_dlpack", adopt, "data"_a.none(), "Borrow another library's array.")
      .def_static("empty", empty, "shape"_a.none(), "dtype"_a.none() = "float32",
                  "device"_a.none() = "cpu", "Allocate a tensor whose elements are unspecified.")
      .def("to", convert, "dtype"_a = nb::none(), nb::kw_only(), "device"_a = nb::none(),
           "copy"_a = false, "Return a row-major tensor of that type, on that device.")
      .def("reshape", reshape, "shape"_a.none(), "Return a view in another shape, or else a copy.")
      .def("numpy", as_numpy, "Return a NumPy array that shares the memory.");
  module.def("borrow_read_only", borrow_read_only);
  bind_properties(tensor);
  bind_protocols(tensor);
}

}  // namespace keyfold::python
