// exp and log from IEEE operations alone, so that host and device agree to the last bit.
// They have no branches, so loops over them vectorise.
#pragma once

#include "core/reductions.h"

namespace keyfold::math {

template <class T>
struct Format;

template <>
struct Format<float> {
  static constexpr int kMantissaBits = 23;
  static constexpr int kBias = 127;
  static constexpr float kExpLimit = 110;
  static constexpr int kExpDegree = 7;
  static constexpr int kLogTerms = 4;
  // ln 2 in two parts; the first is short enough that its product with any exponent is exact.
  static constexpr float kLn2High = 0x1.62e4p-1F;
  static constexpr float kLn2Low = 0x1.7f7d1cp-20F;
};

template <>
struct Format<double> {
  static constexpr int kMantissaBits = 52;
  static constexpr int kBias = 1023;
  static constexpr double kExpLimit = 750;
  static constexpr int kExpDegree = 13;
  static constexpr int kLogTerms = 10;
  static constexpr double kLn2High = 0x1.62e42feep-1;
  static constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
};

/// Adding this rounds a small number to an integer, which the sum's low bits then hold.
template <class T>
inline constexpr T kRounder = static_cast<T>(int64_t{3} << (Format<T>::kMantissaBits - 1));

/// 2^k for a whole k within the normal range.
template <class T>
KEYFOLD_PORTABLE T power_of_two(T k) {
  return bit_cast<T>(bit_cast<BitsOf<T>>(k + (kRounder<T> + Format<T>::kBias))
                     << Format<T>::kMantissaBits);
}

/// The sum of r^(n - kFirst) / n! from n = kFirst, where kFactorial is kFirst!.
template <class T, int kFirst = 2, int64_t kFactorial = 2>
KEYFOLD_PORTABLE T exp_series(T r) {
  constexpr auto kCoefficient = static_cast<T>(1.0 / kFactorial);
  if constexpr (kFirst == Format<T>::kExpDegree) {
    return kCoefficient;
  } else {
    return kCoefficient + r * exp_series<T, kFirst + 1, kFactorial*(kFirst + 1)>(r);
  }
}

template <class T>
KEYFOLD_PORTABLE T exp(T x) {
  using F = Format<T>;
  x = x > F::kExpLimit ? F::kExpLimit : x;
  x = x < -F::kExpLimit ? -F::kExpLimit : x;
  const T k = (x * static_cast<T>(1.4426950408889634) + kRounder<T>)-kRounder<T>;
  const T r = (x - k * F::kLn2High) - k * F::kLn2Low;
  // Scaling in two halves reaches the subnormals and infinity with a single rounding.
  const T half = (k * T{0.5} + kRounder<T>)-kRounder<T>;
  return (1 + (r + r * r * exp_series(r))) * power_of_two(half) * power_of_two(k - half);
}

/// The sum of 2 z^(n - kFirst) / (2n + 1) from n = kFirst.
template <class T, int kFirst = 1>
KEYFOLD_PORTABLE T atanh_series(T z) {
  constexpr auto kCoefficient = static_cast<T>(2.0 / (2 * kFirst + 1));
  if constexpr (kFirst == Format<T>::kLogTerms) {
    return kCoefficient;
  } else {
    return kCoefficient + z * atanh_series<T, kFirst + 1>(z);
  }
}

template <class T>
KEYFOLD_PORTABLE T log(T x) {
  using F = Format<T>;
  using Bits = BitsOf<T>;
  constexpr Bits kUnit = Bits{1} << F::kMantissaBits;
  const bool subnormal = x < bit_cast<T>(kUnit);
  const T normal = x * (subnormal ? static_cast<T>(kUnit) : T{1});
  // x = 2^k (1 + f), with 1 + f between the square roots of 1/2 and 2.
  const auto root = bit_cast<Bits>(static_cast<T>(0.7071067811865476));
  const Bits shifted = bit_cast<Bits>(normal) + (bit_cast<Bits>(T{1}) - root);
  const T f = bit_cast<T>((shifted & (kUnit - 1)) + root) - 1;
  const T biased = bit_cast<T>(bit_cast<Bits>(kRounder<T>) + (shifted >> F::kMantissaBits));
  const T k = biased - (kRounder<T> + F::kBias) - (subnormal ? T{F::kMantissaBits} : T{0});
  // log(1 + f) = 2 atanh(s) = f - s (f - tail), which leaves the rounding errors in the small part.
  const T s = f / (2 + f);
  const T tail = s * s * atanh_series(s * s);
  const T result = k * F::kLn2High + (f - (s * (f - tail) - k * F::kLn2Low));
  const T infinity = highest<T>();
  const T otherwise = x == 0 ? -infinity : (x > 0 ? infinity : infinity - infinity);
  return (x > 0) & (x < infinity) ? result : otherwise;
}

}  // namespace keyfold::math
