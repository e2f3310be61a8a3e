#include "dlpack.h"

#include "arrays.h"
#include "core/arrays/dtypes.h"

namespace keyfold::python {
namespace {

/// The start of DLManagedTensorVersioned, which every version of DLPack keeps.
struct VersionedHeader {
  static constexpr uint32_t kMajor = 1;
  static constexpr uint64_t kIsCopied = 2;

  uint32_t major;
  uint32_t minor;
  void* context;
  void (*deleter)(void*);
  uint64_t flags;
};

/// Null for a capsule from before DLPack 1.0.
VersionedHeader* header_of(nb::handle capsule) {
  constexpr const char* kName = "dltensor_versioned";
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
  return static_cast<VersionedHeader*>(PyCapsule_GetPointer(capsule.ptr(), kName));
}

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
  if (const VersionedHeader* header = header_of(capsule)) {
    if (header->major != VersionedHeader::kMajor) {
      fail<TypeError>(argument, " came in DLPack ", header->major, ".", header->minor,
                      ", but keyfold reads version 1; pass a NumPy array");
    }
    if ((header->flags & VersionedHeader::kIsCopied) != 0 && std::string_view(argument) == "out") {
      fail<ValueError>("out lends only a copy of itself; use the result instead");
    }
  }
  if (nb::ndarray<> array; nb::try_cast(capsule, array, false)) {
    return borrow_array<void*>(array, argument);
  }
  if (nb::ndarray<nb::ro> array; nb::try_cast(capsule, array, false)) {
    return borrow_array<const void*>(array, argument);
  }
  fail<TypeError>(argument, " did not give a usable DLPack capsule; pass a NumPy array");
}

nb::object to_capsule(const Tensor& tensor, nb::handle max_version, bool is_copy) {
  const bool has_flags = !max_version.is_none() && nb::cast<int64_t>(max_version[0]) >= 1;
  if (!tensor.writable() && !has_flags) {
    throw nb::buffer_error(
        "the tensor is read-only, which DLPack before 1.0 cannot say; export tensor.to(copy=True)");
  }
  const nb::object array = tensor.writable()
                               ? export_array<nb::ndarray<nb::array_api>>(tensor)
                               : export_array<nb::ndarray<nb::array_api, nb::ro>>(tensor);
  nb::object capsule = has_flags
                           ? array.attr("__dlpack__")(nb::arg("max_version") = nb::make_tuple(1, 1))
                           : array.attr("__dlpack__")();
  if (has_flags && is_copy) header_of(capsule)->flags |= VersionedHeader::kIsCopied;
  return capsule;
}

}  // namespace keyfold::python
