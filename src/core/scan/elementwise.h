// The elementwise operations of a fused body, for host and device. Each has its operation's name.
#pragma once

#include <cmath>

#include "core/reductions/math.h"

namespace keyfold::elementwise {

using keyfold::add;
using keyfold::maximum;
using keyfold::minimum;
using keyfold::multiply;
using math::exp;
using math::log;
using math::log1p;
using math::sigmoid;
using math::tanh;

template <class T>
KEYFOLD_PORTABLE T negative(T x) {
  if constexpr (kIsComplex<T>) {
    return {-x.re, -x.im};
  } else if constexpr (std::is_integral_v<T>) {
    return add<T>(~x, 1);
  } else {
    return -x;
  }
}

template <class T>
KEYFOLD_PORTABLE bool is_negative(T x) {
  if constexpr (std::is_signed_v<T>) {
    return x < 0;
  } else {
    return false;
  }
}

template <class T>
KEYFOLD_PORTABLE T absolute(T x) {
  if constexpr (std::is_integral_v<T>) {
    return is_negative(x) ? negative(x) : x;
  } else {
    return math::abs(x);
  }
}

// These three, and fmod, have one right answer, which every library gives.
template <class T>
KEYFOLD_PORTABLE T sqrt(T x) {
  return std::sqrt(x);
}

template <class T>
KEYFOLD_PORTABLE T floor(T x) {
  return std::floor(x);
}

template <class T>
KEYFOLD_PORTABLE T ceil(T x) {
  return std::ceil(x);
}

template <class T>
KEYFOLD_PORTABLE T subtract(T a, T b) {
  return add(a, negative(b));
}

template <class T>
KEYFOLD_PORTABLE T divide(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) return 0;
    if (is_negative(b) && b == static_cast<T>(-1)) return negative(a);
  }
  return a / b;
}

/// With the sign of `a`.
template <class T>
KEYFOLD_PORTABLE T truncated_remainder(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return b == 0 ? 0 : subtract(a, multiply(divide(a, b), b));
  } else {
    return std::fmod(a, b);
  }
}

template <class T>
KEYFOLD_PORTABLE T remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  if constexpr (std::is_floating_point_v<T>) {
    if (rest == 0) return math::times_sign(T{0}, b);
  }
  return rest != 0 && is_negative(rest) != is_negative(b) ? rest + b : rest;
}

template <class T>
KEYFOLD_PORTABLE T floor_divide(T a, T b) {
  const T rest = truncated_remainder(a, b);
  const T borrow = rest != 0 && is_negative(rest) != is_negative(b) ? 1 : 0;
  if constexpr (std::is_integral_v<T>) {
    return divide(a, b) - borrow;
  } else {
    if (b == 0) return a / b;
    // The quotient is a whole number but for its rounding error.
    const T quotient = (a - rest) / b - borrow;
    if (quotient == 0) return math::times_sign(T{0}, a / b);
    return floor(quotient) + (quotient - floor(quotient) > T{0.5} ? 1 : 0);
  }
}

/// An integer's negative power truncates, as its quotient does.
template <class T>
KEYFOLD_PORTABLE T power(T base, T exponent) {
  if constexpr (std::is_integral_v<T>) {
    if (is_negative(exponent) && absolute(base) != 1) return 0;
    T result = 1;
    for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1) {
      if ((bits & 1) != 0) result = multiply(result, base);
      base = multiply(base, base);
    }
    return result;
  } else {
    return math::pow(base, exponent);
  }
}

template <class T>
KEYFOLD_PORTABLE Bool8 equal(T a, T b) {
  if constexpr (kIsComplex<T>) {
    return {a.re == b.re && a.im == b.im};
  } else {
    return {a == b};
  }
}

template <class T>
KEYFOLD_PORTABLE Bool8 not_equal(T a, T b) {
  return {equal(a, b).bits == 0};
}

template <class T>
KEYFOLD_PORTABLE Bool8 less(T a, T b) {
  return {a < b};
}

template <class T>
KEYFOLD_PORTABLE Bool8 less_equal(T a, T b) {
  return {a <= b};
}

template <class T>
KEYFOLD_PORTABLE T invert(T x) {
  return ~x;
}

template <class T>
KEYFOLD_PORTABLE T bitwise_and(T a, T b) {
  return a & b;
}

template <class T>
KEYFOLD_PORTABLE T bitwise_or(T a, T b) {
  return a | b;
}

template <class T>
KEYFOLD_PORTABLE T bitwise_xor(T a, T b) {
  return a ^ b;
}

KEYFOLD_PORTABLE Bool8 invert(Bool8 x) { return {x.bits == 0}; }
KEYFOLD_PORTABLE Bool8 bitwise_and(Bool8 a, Bool8 b) { return {minimum(a.bits, b.bits) != 0}; }
KEYFOLD_PORTABLE Bool8 bitwise_or(Bool8 a, Bool8 b) { return {(a.bits | b.bits) != 0}; }
KEYFOLD_PORTABLE Bool8 bitwise_xor(Bool8 a, Bool8 b) { return {(a.bits != 0) != (b.bits != 0)}; }

template <class T>
KEYFOLD_PORTABLE T where(Bool8 condition, T a, T b) {
  return condition.bits != 0 ? a : b;
}

}  // namespace keyfold::elementwise
