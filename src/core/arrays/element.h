// The C++ type of each DType, and conversion between them, for host and device.
#pragma once

#include <type_traits>

#include "core/portable.h"

namespace keyfold {

/// Any byte but 0 is true: arrays do hold other values than 0 and 1, which C++'s bool may not.
struct Bool8 {
  uint8_t bits;
};
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

template <class T>
struct Complex {
  T re;
  T im;
};

template <class T>
inline constexpr bool kIsComplex = false;
template <class T>
inline constexpr bool kIsComplex<Complex<T>> = true;
template <class T>
struct PartsOf {
  using Real = T;
};
template <class T>
struct PartsOf<Complex<T>> {
  using Real = T;
};
template <class T>
using RealOf = typename PartsOf<T>::Real;

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// For the types that kernels compute in. A complex number is NaN if either part is.
template <class T>
KEYFOLD_PORTABLE bool is_nan(T x) {
  if constexpr (kIsComplex<T>) {
    return is_nan(x.re) || is_nan(x.im);
  } else {
    return x != x;
  }
}

KEYFOLD_PORTABLE float quiet_nan() { return bit_cast<float>(uint32_t{0x7fc00000}); }

KEYFOLD_PORTABLE float widen(BFloat16 x) { return bit_cast<float>(uint32_t{x.bits} << 16); }

KEYFOLD_PORTABLE float widen(Float16 x) {
#ifdef __CUDA_ARCH__
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
#else
  const uint32_t sign = uint32_t{x.bits & 0x8000U} << 16;
  const uint32_t magnitude = x.bits & 0x7fffU;
  const uint32_t rebias = magnitude >= 0x7c00 ? 0x70000000 : 0x38000000;
  const float subnormal = static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F;
  return bit_cast<float>(
      sign | (magnitude < 0x400 ? bit_cast<uint32_t>(subnormal) : (magnitude << 13) + rebias));
#endif
}

KEYFOLD_PORTABLE BFloat16 round_to_bfloat16(float x) {
  const auto bits = bit_cast<uint32_t>(x);
  const uint32_t rounded = bits + 0x7fff + ((bits >> 16) & 1);
  return {static_cast<uint16_t>((x != x ? bits | 0x400000 : rounded) >> 16)};
}

KEYFOLD_PORTABLE Float16 round_to_float16(float x) {
#ifdef __CUDA_ARCH__
  Float16 rounded;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(rounded.bits) : "f"(x));
  return rounded;
#else
  const auto bits = bit_cast<uint32_t>(x);
  const uint32_t magnitude = bits & 0x7fffffff;
  // Floats next to 0.5 lie 2^-24 apart, as float16's subnormals do, so the addition rounds.
  const uint32_t subnormal = bit_cast<uint32_t>(bit_cast<float>(magnitude) + 0.5F) - 0x3f000000;
  const uint32_t normal = (magnitude - 0x38000000 + 0xfff + ((magnitude >> 13) & 1)) >> 13;
  const uint32_t beyond = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
  const uint32_t finite = magnitude < 0x38800000 ? subnormal : normal;
  return {
      static_cast<uint16_t>(((bits >> 16) & 0x8000) | (magnitude >= 0x47800000 ? beyond : finite))};
#endif
}

/// Rounds to odd, so that rounding the result to a 16-bit float equals rounding `x` once.
KEYFOLD_PORTABLE float round_to_odd(double x) {
  const auto nearest = static_cast<float>(x);
  const double back = nearest;
  if (back == x || x != x) return nearest;
  const bool too_large = x > 0 ? back > x : back < x;
  return bit_cast<float>((bit_cast<uint32_t>(nearest) - (too_large ? 1 : 0)) | 1);
}

/// Truncates and saturates, with 0 for NaN: hardware disagrees on values out of range.
template <class Integer, class Float>
KEYFOLD_PORTABLE Integer saturate(Float x) {
  constexpr int kBits = 8 * sizeof(Integer) - (std::is_signed_v<Integer> ? 1 : 0);
  constexpr auto kMax = static_cast<Integer>(~uint64_t{0} >> (64 - kBits));
  constexpr auto kMin = static_cast<Integer>(~kMax);
  constexpr Float kEnd = static_cast<Float>(uint64_t{1} << (kBits - 1)) * 2;
  if (x != x) return 0;
  if (x >= kEnd) return kMax;
  return x <= static_cast<Float>(kMin) ? kMin : static_cast<Integer>(x);
}

/// Floats round to nearest even, integers wrap, and a real type takes a complex's real part.
template <class To, class From>
KEYFOLD_PORTABLE To convert(From x) {
  if constexpr (std::is_same_v<From, Bool8>) {
    return convert<To>(static_cast<uint8_t>(x.bits != 0));
  } else if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (kIsHalf<From>) {
    return convert<To>(widen(x));
  } else if constexpr (kIsComplex<To>) {
    using Part = decltype(To::re);
    if constexpr (kIsComplex<From>) {
      return {convert<Part>(x.re), convert<Part>(x.im)};
    } else {
      return {convert<Part>(x), 0};
    }
  } else if constexpr (kIsComplex<From>) {
    return convert<To>(x.re);
  } else if constexpr (std::is_same_v<To, Bool8>) {
    return {static_cast<uint8_t>(x != 0)};
  } else if constexpr (kIsHalf<To> && !std::is_same_v<From, float>) {
    return convert<To>(round_to_odd(static_cast<double>(x)));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return round_to_float16(x);
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return round_to_bfloat16(x);
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return saturate<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace keyfold
