#include "dlpack.h"

#include "arrays.h"
#include "core/arrays/dtypes.h"

namespace keyfold::python {
namespace {

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = Code::Float;
  if (dtype == DType::Bool) code = Code::Bool;
  if (is_integer(dtype)) code = is_signed_integer(dtype) ? Code::Int : Code::UInt;
  if (is_complex(dtype)) code = Code::Complex;
  if (dtype == DType::BFloat16) code = Code::Bfloat;
  if (dtype == DType::Float8E4M3FN) code = Code::Float8_E4M3FN;
  if (dtype == DType::Float8E5M2) code = Code::Float8_E5M2;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * itemsize(dtype)), 1};
}

DType dtype_from(nb::dlpack::dtype given, const char* argument) {
  for (int index = 0; index <= static_cast<int>(DType::Float8E5M2); ++index) {
    if (dlpack_dtype(static_cast<DType>(index)) == given) return static_cast<DType>(index);
  }
  fail<TypeError>(argument, " has DLPack's type code ", int{given.code}, " with ", int{given.bits},
                  " bits; ", kSupportedTypes);
}

Device device_from(int type, int index, const char* argument) {
  if (type == nb::device::cpu::value || type == nb::device::cuda_host::value) return {};
  if (type == nb::device::cuda::value || type == nb::device::cuda_managed::value) {
    return {DeviceKind::Cuda, index};
  }
  fail<TypeError>(argument, " is on DLPack's device type ", type, "; move it to the CPU or CUDA");
}

template <class Pointer, class Array>
Tensor borrow_array(const Array& array, const char* argument) {
  const DType dtype = dtype_from(array.dtype(), argument);
  if (array.ndim() > kMaxRank) {
    fail<ValueError>(argument, " has rank ", array.ndim(), "; the limit is ", kMaxRank);
  }
  Shape shape;
  Strides strides;
  for (size_t axis = 0; axis < array.ndim(); ++axis) {
    shape.push_back(static_cast<int64_t>(array.shape(axis)));
    strides.push_back(array.stride(axis) * itemsize(dtype));
  }
  return Tensor::borrow(static_cast<Pointer>(array.data()), shape, dtype,
                        {strides, device_from(array.device_type(), array.device_id(), argument),
                         std::make_shared<Array>(array)});
}

template <class Array>
nb::object export_array(const Tensor& tensor) {
  std::array<size_t, kMaxRank> shape = {};
  Strides strides = tensor.strides();
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    shape[axis] = tensor.shape()[axis];
    if (shape[axis] > 1 && strides[axis] % itemsize(tensor.dtype()) != 0) {
      throw nb::buffer_error("DLPack cannot describe strides that are not whole elements");
    }
    strides[axis] /= itemsize(tensor.dtype());
  }
  const nb::capsule owner(new Tensor(tensor),
                          [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  return Array(tensor.data(), tensor.rank(), shape.data(), owner, strides.begin(),
               dlpack_dtype(tensor.dtype()), dlpack_device_type(tensor.device()),
               tensor.device().index)
      .cast();
}

}  // namespace

int dlpack_device_type(Device device) {
  return device.kind == DeviceKind::Cpu ? nb::device::cpu::value : nb::device::cuda::value;
}

Device from_dlpack_device(nb::handle pair) {
  return device_from(nb::cast<int>(nb::int_(pair[0])), nb::cast<int>(pair[1]), "dl_device");
}

Tensor from_capsule(nb::handle capsule, const char* argument) {
  if (nb::ndarray<> array; nb::try_cast(capsule, array, false)) {
    return borrow_array<void*>(array, argument);
  }
  if (nb::ndarray<nb::ro> array; nb::try_cast(capsule, array, false)) {
    return borrow_array<const void*>(array, argument);
  }
  fail<TypeError>(argument, " did not give a usable DLPack capsule; pass a NumPy array");
}

nb::object to_dlpack(const Tensor& tensor) {
  return tensor.writable() ? export_array<nb::ndarray<nb::array_api>>(tensor)
                           : export_array<nb::ndarray<nb::array_api, nb::ro>>(tensor);
}

}  // namespace keyfold::python
