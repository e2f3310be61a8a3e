// Reading and writing tensors in kernels, where the element type is known only at run time.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

#include "core/arrays/element.h"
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

/// The DType of an element type that kernels compute in or read in packs.
template <class T>
__host__ __device__ constexpr DType dtype_tag() {
  if constexpr (kIsHalf<T>) {
    return std::is_same_v<T, Float16> ? DType::Float16 : DType::BFloat16;
  } else if constexpr (kIsComplex<T>) {
    return sizeof(T) == 8 ? DType::Complex64 : DType::Complex128;
  } else if constexpr (std::is_same_v<T, Bool8>) {
    return DType::Bool;
  } else {
    return dtype_of<T>();
  }
}

/// Elements that move together, up to 16 bytes in each access.
template <class T, int kSize>
struct alignas(sizeof(T) * kSize < 16 ? sizeof(T) * kSize : 16) Pack {
  T at[kSize];
};

/// A row-major position among (outer, length, inner).
struct Place {
  __device__ Place(int64_t position, int64_t length, int64_t inner)
      : o(position / inner / length), i(position / inner % length), j(position % inner) {}

  int64_t o;
  int64_t i;
  int64_t j;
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
    const void* const from = at(o, i, j);
    return dtype == dtype_tag<T>() ? *static_cast<const T*>(from) : load_as<T>(from, dtype);
  }
  template <class T>
  __device__ void store(int64_t o, int64_t i, int64_t j, T value) const {
    void* const to = at(o, i, j);
    if (dtype != dtype_tag<T>()) return store_as(to, dtype, value);
    *static_cast<T*>(to) = value;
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
    int64_t one[] = {i};
    look_up(one);
    return one[0];
  }

  __device__ __forceinline__ static int64_t read(const std::byte* from, DType dtype) {
    Integers one;
    one.data = from;
    one.dtype = dtype;
    return one[0];
  }

  /// Replaces each index by its element. The type is tested once, so that the loads overlap.
  template <int kSize>
  __device__ __forceinline__ void look_up(int64_t (&indices)[kSize]) const {
    if (data == nullptr) return;
    if (dtype == DType::Int64 || dtype == DType::UInt64) return look_up_as<int64_t>(indices);
    if (dtype == DType::UInt32) return look_up_as<uint32_t>(indices);
    if (dtype == DType::Int32) return look_up_as<int32_t>(indices);
    if (dtype == DType::Int16 || dtype == DType::UInt16) {
      look_up_as<uint16_t>(indices);
    } else {
      look_up_as<uint8_t>(indices);
    }
    const int64_t sign = dtype == DType::Int8 ? 0x80 : (dtype == DType::Int16 ? 0x8000 : 0);
#pragma unroll
    for (int64_t& index : indices) index = (index ^ sign) - sign;
  }

  template <class T, int kSize>
  __device__ __forceinline__ void look_up_as(int64_t (&indices)[kSize]) const {
#pragma unroll
    for (int64_t& index : indices) index = *reinterpret_cast<const T*>(data + index * stride);
  }

  const std::byte* data = nullptr;
  int64_t stride = 0;
  DType dtype = DType::Int64;
};

}  // namespace keyfold::cuda
