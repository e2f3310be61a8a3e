// NumPy's arrays go through its C interface: that knows bfloat16, and costs a small call nothing.
#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include "arrays.h"

#include <numpy/arrayobject.h>

#include "core/arrays/dtypes.h"

namespace keyfold::python {
namespace {

constexpr const char* kCapsuleName = "keyfold.Tensor";

// In DType's order; the types that ml_dtypes registers have no fixed number.
constexpr std::array<int, 17> kTypeNumbers = {
    NPY_BOOL,    NPY_INT8,      NPY_INT16,      NPY_INT32,   NPY_INT64,  NPY_UINT8,
    NPY_UINT16,  NPY_UINT32,    NPY_UINT64,     NPY_FLOAT16, NPY_NOTYPE, NPY_FLOAT32,
    NPY_FLOAT64, NPY_COMPLEX64, NPY_COMPLEX128, NPY_NOTYPE,  NPY_NOTYPE};

DType dtype_from(PyArray_Descr* descr, const char* argument) {
  for (size_t index = 0; index < kTypeNumbers.size(); ++index) {
    if (kTypeNumbers[index] == descr->type_num) return static_cast<DType>(index);
  }
  if (descr->type_num == NPY_LONGLONG) return DType::Int64;
  if (descr->type_num == NPY_ULONGLONG) return DType::UInt64;
  const nb::str text(nb::handle(reinterpret_cast<PyObject*>(descr)).attr("name"));
  for (const DType dtype : {DType::BFloat16, DType::Float8E4M3FN, DType::Float8E5M2}) {
    if (name(dtype) == text.c_str()) return dtype;
  }
  fail<TypeError>(argument, " is ", text.c_str(), "; ", kSupportedTypes);
}

PyArray_Descr* new_descr(DType dtype) {
  const int number = kTypeNumbers[static_cast<size_t>(dtype)];
  if (number != NPY_NOTYPE) return PyArray_DescrFromType(number);
  const nb::object type = nb::module_::import_("ml_dtypes").attr(std::string(name(dtype)).c_str());
  return PyArray_DescrFromTypeObject(type.ptr());
}

void release_array(void* array) {
  if (!nb::is_alive()) return;
  const nb::gil_scoped_acquire locked;
  Py_DECREF(static_cast<PyObject*>(array));
}

void release_tensor(PyObject* capsule) {
  delete static_cast<Tensor*>(PyCapsule_GetPointer(capsule, kCapsuleName));
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

bool is_plain_numpy(nb::handle object) { return PyArray_CheckExact(object.ptr()); }

std::optional<Tensor> from_numpy(nb::handle object, const char* argument) {
  if (!is_plain_numpy(object)) return std::nullopt;
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  const DType dtype = dtype_from(PyArray_DESCR(array), argument);
  if (PyArray_ISBYTESWAPPED(array)) return std::nullopt;
  const auto rank = static_cast<size_t>(PyArray_NDIM(array));
  if (rank > kMaxRank) fail<ValueError>(argument, " has rank ", rank, "; the limit is ", kMaxRank);
  const Shape shape(std::span<const int64_t>(PyArray_DIMS(array), rank));
  const BorrowOptions options = {
      .strides = Strides(std::span<const int64_t>(PyArray_STRIDES(array), rank)),
      .owner = std::shared_ptr<void>(object.inc_ref().ptr(), release_array)};
  void* data = PyArray_DATA(array);
  return PyArray_ISWRITEABLE(array)
             ? Tensor::borrow(data, shape, dtype, options)
             : Tensor::borrow(static_cast<const void*>(data), shape, dtype, options);
}

nb::object to_numpy(const Tensor& tensor) {
  if (tensor.device().kind != DeviceKind::Cpu) {
    fail<TypeError>("the tensor is on ", tensor.device(), "; NumPy needs it on the CPU");
  }
  nb::object array = nb::steal(
      PyArray_NewFromDescr(&PyArray_Type, new_descr(tensor.dtype()), tensor.rank(),
                           tensor.shape().begin(), tensor.strides().begin(), tensor.data(),
                           tensor.writable() ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (!array.is_valid()) throw nb::python_error();
  PyObject* owner = PyCapsule_New(new Tensor(tensor), kCapsuleName, release_tensor);
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), owner) < 0) {
    throw nb::python_error();
  }
  return array;
}

std::optional<DType> from_numpy_dtype(nb::handle dtype, const char* argument) {
  if (!PyArray_DescrCheck(dtype.ptr())) return std::nullopt;
  return dtype_from(reinterpret_cast<PyArray_Descr*>(dtype.ptr()), argument);
}

}  // namespace keyfold::python
