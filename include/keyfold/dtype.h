#pragma once

#include <complex>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <variant>

#include "keyfold/export.h"

namespace keyfold {

/// Element types. The float8 types are moved and printed, never computed with.
enum class DType : std::uint8_t {
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Complex64,
  Complex128,
  Float8E4M3FN,
  Float8E5M2,
};

/// The size of one element, in bytes.
KEYFOLD_API std::int64_t itemsize(DType dtype);

/// NumPy's name for the type: "float32", "bfloat16", "float8_e4m3fn".
KEYFOLD_API std::string_view name(DType dtype);

/// The inverse of `name`. Throws TypeError for any other text.
KEYFOLD_API DType parse_dtype(std::string_view text);

/// The DType of a built-in arithmetic type or a std::complex.
template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::Bool;
  } else if constexpr (std::is_integral_v<T>) {
    constexpr DType kNarrowest = std::is_signed_v<T> ? DType::Int8 : DType::UInt8;
    constexpr int kDoublings = sizeof(T) == 8 ? 3 : static_cast<int>(sizeof(T) / 2);
    return static_cast<DType>(static_cast<int>(kNarrowest) + kDoublings);
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::Float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::Float64;
  } else if constexpr (std::is_same_v<T, std::complex<float>>) {
    return DType::Complex64;
  } else {
    static_assert(std::is_same_v<T, std::complex<double>>, "not an element type of keyfold");
    return DType::Complex128;
  }
}

/// One number of any type, such as a `fill`.
using Scalar = std::variant<std::int64_t, std::uint64_t, double, std::complex<double>>;

}  // namespace keyfold
