// Facts about element types, and the one place where a run-time tag becomes a C++ type.
#pragma once

#include <array>
#include <cstddef>

#include "core/arrays/element.h"
#include "core/fail.h"
#include "core/reductions/combine.h"
#include "keyfold/dtype.h"

namespace keyfold {

constexpr bool is_signed_integer(DType t) { return t >= DType::Int8 && t <= DType::Int64; }
constexpr bool is_integer(DType t) { return t >= DType::Int8 && t <= DType::UInt64; }
constexpr bool is_float(DType t) { return t >= DType::Float16 && t <= DType::Float64; }
constexpr bool is_complex(DType t) { return t == DType::Complex64 || t == DType::Complex128; }
constexpr bool is_float8(DType t) { return t == DType::Float8E4M3FN || t == DType::Float8E5M2; }
constexpr bool is_inexact(DType t) { return is_float(t) || is_complex(t); }

/// The type of a complex type's parts. Any other type stays as it is.
constexpr DType real_part(DType t) {
  if (!is_complex(t)) return t;
  return t == DType::Complex64 ? DType::Float32 : DType::Float64;
}

inline constexpr const char* kSupportedTypes =
    "use bool, an 8- to 64-bit integer, float16, bfloat16, float32, float64, complex64 or "
    "complex128";

/// Each kind can stand for those before it.
enum class Kind : uint8_t { Bool, Integer, Float, Complex };

constexpr Kind kind_of(DType t) {
  if (t == DType::Bool) return Kind::Bool;
  if (is_integer(t)) return Kind::Integer;
  return is_complex(t) ? Kind::Complex : Kind::Float;
}

/// The type in which kernels combine `input` values on the way to a `result` of the same kind or a
/// later one. Narrow integers share Int32: wrapping at the end gives the same bits.
KEYFOLD_API DType accumulator_for(DType input, DType result, Combine combine);

/// One element of any type.
struct Element {
  alignas(16) std::array<std::byte, 16> bytes = {};

  template <class T>
  static Element of(T value) {
    Element element;
    memcpy(element.bytes.data(), &value, sizeof(T));
    return element;
  }
  bool is_zero() const { return bytes == Element{}.bytes; }
  template <class T>
  T as() const {
    T value;
    memcpy(&value, bytes.data(), sizeof(T));
    return value;
  }
};

/// Throws ValueError, naming `argument`, if an integer type or a real one cannot hold `value`.
Element to_element(const Scalar& value, DType dtype, const char* argument);

/// Calls f.operator()<T>() with an index type.
template <class F>
decltype(auto) visit_integer(DType dtype, F&& f) {
  switch (dtype) {
    case DType::Int8: return f.template operator()<int8_t>();
    case DType::Int16: return f.template operator()<int16_t>();
    case DType::Int32: return f.template operator()<int32_t>();
    case DType::Int64: return f.template operator()<int64_t>();
    case DType::UInt8: return f.template operator()<uint8_t>();
    case DType::UInt16: return f.template operator()<uint16_t>();
    case DType::UInt32: return f.template operator()<uint32_t>();
    case DType::UInt64: return f.template operator()<uint64_t>();
    default: fail<TypeError>("cannot compute with ", dtype, " here");
  }
}

/// Calls f.operator()<T>() with float or double.
template <class F>
decltype(auto) visit_real(DType dtype, F&& f) {
  if (dtype == DType::Float32) return f.template operator()<float>();
  if (dtype != DType::Float64) fail<TypeError>("cannot compute with ", dtype, " here");
  return f.template operator()<double>();
}

/// The same, or with one of their complex types.
template <class F>
decltype(auto) visit_inexact(DType dtype, F&& f) {
  if (dtype == DType::Complex64) return f.template operator()<Complex<float>>();
  if (dtype == DType::Complex128) return f.template operator()<Complex<double>>();
  return visit_real(dtype, f);
}

/// Calls f.operator()<T>() with any type but float8.
template <class F>
decltype(auto) visit_dtype(DType dtype, F&& f) {
  switch (dtype) {
    case DType::Bool: return f.template operator()<Bool8>();
    case DType::Float16: return f.template operator()<Float16>();
    case DType::BFloat16: return f.template operator()<BFloat16>();
    case DType::Float32: return f.template operator()<float>();
    case DType::Float64: return f.template operator()<double>();
    case DType::Complex64: return f.template operator()<Complex<float>>();
    case DType::Complex128: return f.template operator()<Complex<double>>();
    default: return visit_integer(dtype, f);
  }
}

/// Calls f.operator()<T>() with a type that `accumulator_for` returns.
template <class F>
decltype(auto) visit_accumulator(DType dtype, F&& f) {
  switch (dtype) {
    case DType::Int32: return f.template operator()<int32_t>();
    case DType::Int64: return f.template operator()<int64_t>();
    case DType::UInt64: return f.template operator()<uint64_t>();
    default: return visit_inexact(dtype, f);
  }
}

/// Calls f.operator()<kCombine>().
template <class F>
decltype(auto) visit_combine(Combine combine, F&& f) {
  switch (combine) {
    case Combine::Sum: return f.template operator()<Combine::Sum>();
    case Combine::Prod: return f.template operator()<Combine::Prod>();
    case Combine::Min: return f.template operator()<Combine::Min>();
    case Combine::Max: return f.template operator()<Combine::Max>();
  }
  __builtin_unreachable();
}

/// Calls f.operator()<Reduction<combine, T>>(), for the pairs that `accumulator_for` can make.
template <class F>
decltype(auto) visit_reduction(Combine combine, DType accumulator, F&& f) {
  using Result = decltype(f.template operator()<Reduction<Combine::Sum, float>>());
  return visit_accumulator(accumulator, [&]<class T>() {
    return visit_combine(combine, [&]<Combine kCombine>() -> Result {
      if constexpr (is_extreme(kCombine) ? kIsComplex<T> : std::is_same_v<T, uint64_t>) {
        fail<TypeError>("this reduction is not defined for ", accumulator);
      } else {
        return f.template operator()<Reduction<kCombine, T>>();
      }
    });
  });
}

}  // namespace keyfold
