// Reading and writing tensors in kernels, where the element type is known only at run time.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

#include "core/element.h"
#include "keyfold/tensor.h"

namespace keyfold::cuda {

/// Calls f(T{}) with any type but float8. visit_dtype cannot serve: a kernel cannot throw.
template <class F>
__device__ __forceinline__ auto with_element(DType dtype, F f) {
  switch (dtype) {
    case DType::Int8: return f(int8_t{});
    case DType::Int16: return f(int16_t{});
    case DType::Int32: return f(int32_t{});
    case DType::Int64: return f(int64_t{});
    case DType::UInt8: return f(uint8_t{});
    case DType::UInt16: return f(uint16_t{});
    case DType::UInt32: return f(uint32_t{});
    case DType::UInt64: return f(uint64_t{});
    case DType::Float16: return f(Float16{});
    case DType::BFloat16: return f(BFloat16{});
    case DType::Float32: return f(float{});
    case DType::Float64: return f(double{});
    case DType::Complex64: return f(Complex<float>{});
    case DType::Complex128: return f(Complex<double>{});
    default: return f(Bool8{});
  }
}

/// These two are calls, which keeps kernels small. Hot loops should know their types instead.
template <class T>
__device__ __noinline__ T load_as(const void* from, DType dtype) {
  return with_element(dtype, [&]<class E>(E) { return convert<T>(*static_cast<const E*>(from)); });
}

template <class T>
__device__ __noinline__ void store_as(void* to, DType dtype, T value) {
  with_element(dtype, [&]<class E>(E) { *static_cast<E*>(to) = convert<E>(value); });
}

/// Elements that move in one access, of at most 16 bytes.
template <class T, int kSize>
struct alignas(sizeof(T) * kSize) Pack {
  T at[kSize];
};

/// A tensor of three axes with any strides. `data` is null if it has no storage.
struct Cube {
  Cube() = default;
  explicit Cube(const Tensor& tensor) : data(tensor.data<std::byte>()), dtype(tensor.dtype()) {
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      strides[axis] = tensor.shape()[axis] > 1 ? tensor.strides()[axis] : 0;
    }
  }

  __device__ std::byte* at(int64_t o, int64_t i, int64_t j) const {
    return data + o * strides[0] + i * strides[1] + j * strides[2];
  }
  template <class T>
  __device__ T load(int64_t o, int64_t i, int64_t j) const {
    return load_as<T>(at(o, i, j), dtype);
  }
  template <class T>
  __device__ void store(int64_t o, int64_t i, int64_t j, T value) const {
    store_as(at(o, i, j), dtype, value);
  }

  std::byte* data = nullptr;
  int64_t strides[3] = {};  ///< In bytes.
  DType dtype = DType::Float32;
};

/// A vector of any integer type and stride. Without storage, element i is i.
struct Integers {
  Integers() = default;
  explicit Integers(const Tensor& vector)
      : data(vector.data<std::byte>()),
        stride(vector.has_storage() ? vector.strides()[0] : 0),
        dtype(vector.dtype()) {}

  /// A UInt64 past 2^63 comes back negative.
  __device__ __forceinline__ int64_t operator[](int64_t i) const {
    return data == nullptr ? i : read(data + i * stride, dtype);
  }

  __device__ __forceinline__ static int64_t read(const void* from, DType dtype) {
    if (dtype == DType::Int64 || dtype == DType::UInt64) return *static_cast<const int64_t*>(from);
    if (dtype == DType::Int32) return *static_cast<const int32_t*>(from);
    if (dtype == DType::UInt32) return *static_cast<const uint32_t*>(from);
    if (dtype == DType::Int16) return *static_cast<const int16_t*>(from);
    if (dtype == DType::UInt16) return *static_cast<const uint16_t*>(from);
    const int byte = *static_cast<const uint8_t*>(from);
    return dtype == DType::Int8 && byte >= 128 ? byte - 256 : byte;
  }

  const std::byte* data = nullptr;
  int64_t stride = 0;
  DType dtype = DType::Int64;
};

}  // namespace keyfold::cuda
