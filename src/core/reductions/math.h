// Elementary functions from IEEE operations alone, so that host and device agree to the last bit.
// They have no branches, so loops over them vectorise.
#pragma once

#include "core/reductions/combine.h"

namespace keyfold::math {

template <class T>
struct Format;

template <>
struct Format<float> {
  static constexpr int kMantissaBits = 23;
  static constexpr int kBias = 127;
  static constexpr float kExpLimit = 110;
  static constexpr float kTanhLimit = 10;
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
  static constexpr double kTanhLimit = 20;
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

/// The whole number nearest to a small x.
template <class T>
KEYFOLD_PORTABLE T nearest(T x) {
  return (x + kRounder<T>)-kRounder<T>;
}

template <class T>
inline constexpr BitsOf<T> kSignBit = BitsOf<T>{1} << (8 * sizeof(T) - 1);

template <class T>
KEYFOLD_PORTABLE T abs(T x) {
  return bit_cast<T>(bit_cast<BitsOf<T>>(x) & ~kSignBit<T>);
}

/// `magnitude`, negated if the sign bit of `sign` is set.
template <class T>
KEYFOLD_PORTABLE T times_sign(T magnitude, T sign) {
  return bit_cast<T>(bit_cast<BitsOf<T>>(magnitude) ^ (bit_cast<BitsOf<T>>(sign) & kSignBit<T>));
}

template <class T>
inline constexpr T kLog2E = static_cast<T>(1.4426950408889634);

/// The sum of r^(n - kFirst) / n! from n = kFirst, where kFactorial is kFirst!. Taking terms in
/// pairs halves the chain of operations that a recurrence has to wait for.
template <class T, int kFirst = 2, int64_t kFactorial = 2>
KEYFOLD_PORTABLE T exp_series(T r) {
  constexpr int64_t kNext = kFactorial * (kFirst + 1);
  const T pair = static_cast<T>(1.0 / kFactorial) + r * static_cast<T>(1.0 / kNext);
  if constexpr (kFirst + 1 == Format<T>::kExpDegree) {
    return pair;
  } else {
    return pair + r * r * exp_series<T, kFirst + 2, kNext*(kFirst + 2)>(r);
  }
}

/// x 2^k. Scaling in two halves reaches the subnormals and infinity with a single rounding.
template <class T>
KEYFOLD_PORTABLE T scale(T x, T k) {
  const T half = nearest(k * T{0.5});
  return x * power_of_two(half) * power_of_two(k - half);
}

/// Keeps NaN.
template <class T>
KEYFOLD_PORTABLE T clamp(T x, T limit) {
  x = x > limit ? limit : x;
  return x < -limit ? -limit : x;
}

template <class T>
KEYFOLD_PORTABLE T exp(T x) {
  using F = Format<T>;
  x = clamp(x, F::kExpLimit);
  const T k = nearest(x * kLog2E<T>);
  const T r = (x - k * F::kLn2High) - k * F::kLn2Low;
  return scale(1 + (r + r * r * exp_series(r)), k);
}

template <class T>
KEYFOLD_PORTABLE T tanh(T x) {
  using F = Format<T>;
  const T a = abs(x) > F::kTanhLimit ? F::kTanhLimit : abs(x);
  const T k = nearest(a * (2 * kLog2E<T>));
  const T r = ((a + a) - k * F::kLn2High) - k * F::kLn2Low;
  // tanh(a) = (exp(2a) - 1) / (exp(2a) + 1), with both sides divided by 2^k.
  const T unit = power_of_two(-k);
  const T above = ((1 - unit) + r) + r * r * exp_series(r);
  return times_sign(above / (above + (unit + unit)), x);
}

/// 1 / (1 + exp(-x)), without overflow on the way.
template <class T>
KEYFOLD_PORTABLE T sigmoid(T x) {
  const T e = exp(-abs(x));
  return (x < 0 ? e : T{1}) / (1 + e);
}

/// The sum of 2 z^(n - kFirst) / (2n + 1) for n from kFirst to kLast.
template <class T, int kFirst = 1, int kLast = Format<T>::kLogTerms>
KEYFOLD_PORTABLE T atanh_series(T z) {
  constexpr auto kCoefficient = static_cast<T>(2.0 / (2 * kFirst + 1));
  if constexpr (kFirst == kLast) {
    return kCoefficient;
  } else {
    return kCoefficient + z * atanh_series<T, kFirst + 1, kLast>(z);
  }
}

/// 2^k (1 + f), with 1 + f between the square roots of 1/2 and 2.
template <class T>
struct Factored {
  T k;
  T f;
};

template <class T>
KEYFOLD_PORTABLE Factored<T> factor(T x) {
  using F = Format<T>;
  using Bits = BitsOf<T>;
  constexpr Bits kUnit = Bits{1} << F::kMantissaBits;
  const bool subnormal = x < bit_cast<T>(kUnit);
  const T normal = x * (subnormal ? static_cast<T>(kUnit) : T{1});
  const auto root = bit_cast<Bits>(static_cast<T>(0.7071067811865476));
  const Bits shifted = bit_cast<Bits>(normal) + (bit_cast<Bits>(T{1}) - root);
  const T biased = bit_cast<T>(bit_cast<Bits>(kRounder<T>) + (shifted >> F::kMantissaBits));
  return {biased - (kRounder<T> + F::kBias) - (subnormal ? T{F::kMantissaBits} : T{0}),
          bit_cast<T>((shifted & (kUnit - 1)) + root) - 1};
}

/// `logarithm` if x is positive and finite, else what log(x) is there.
template <class T>
KEYFOLD_PORTABLE T or_special_log(T logarithm, T x) {
  const T infinity = highest<T>();
  const T otherwise = x == 0 ? -infinity : (x > 0 ? infinity : infinity - infinity);
  return ((x > 0) & (x < infinity)) ? logarithm : otherwise;
}

/// log(x) + small, where `small` is no more than a rounding error of 1.
template <class T>
KEYFOLD_PORTABLE T log_plus(T x, T small) {
  using F = Format<T>;
  const auto [k, f] = factor(x);
  // log(1 + f) = 2 atanh(s) = f - s (f - tail), which leaves the rounding errors in the small part.
  const T s = f / (2 + f);
  const T tail = s * s * atanh_series(s * s);
  return or_special_log(k * F::kLn2High + (f - (s * (f - tail) - (k * F::kLn2Low + small))), x);
}

template <class T>
KEYFOLD_PORTABLE T log(T x) {
  return log_plus(x, -T{0});  // Adding -0 changes nothing, so it compiles to nothing.
}

template <class T>
KEYFOLD_PORTABLE T log1p(T x) {
  const T sum = 1 + x;
  const T result = log_plus(sum, (x - (sum - 1)) / sum);
  return sum == 1 ? x : result;
}

/// A number held as an unrounded sum, with twice the digits of a double.
struct Wide {
  double high;
  double low;
};

/// Exact if |a| >= |b|, or a is 0.
KEYFOLD_PORTABLE Wide wide_sum(double a, double b) {
  const double sum = a + b;
  return {sum, b - (sum - a)};
}

/// The leading half of x's digits.
KEYFOLD_PORTABLE double upper_half(double x) {
  return bit_cast<double>(bit_cast<uint64_t>(x) & ~uint64_t{0x7ffffff});
}

KEYFOLD_PORTABLE Wide wide_product(Wide a, Wide b) {
  const double a_upper = upper_half(a.high);
  const double b_upper = upper_half(b.high);
  const double a_rest = (a.high - a_upper) + a.low;
  const double b_rest = (b.high - b_upper) + b.low;
  return wide_sum(a_upper * b_upper, a_upper * b_rest + a_rest * b.high);
}

/// log(x) to about 64 bits, for a positive, finite x.
KEYFOLD_PORTABLE Wide wide_log(double x) {
  const auto [k, f] = factor(x);
  const Wide divisor = wide_sum(2, f);
  const double quotient = f / divisor.high;
  const Wide back = wide_product({quotient, 0}, divisor);
  const Wide s = {quotient, ((f - back.high) - back.low) / divisor.high};
  const Wide z = wide_product(s, s);
  const Wide series =
      wide_sum(2.0 / 3, z.high * atanh_series<double, 2, 13>(z.high) + 0x1.5555555555555p-55);
  const Wide tail = wide_product(wide_product(s, z), series);
  const Wide fraction = wide_sum(2 * s.high, tail.high);
  const Wide whole = wide_sum(k * Format<double>::kLn2High, fraction.high);
  return wide_sum(whole.high, whole.low + (fraction.low + (2 * s.low + tail.low) +
                                           k * Format<double>::kLn2Low));
}

/// x^y for x >= 0. The logarithm needs more digits than the result, as y multiplies its error.
KEYFOLD_PORTABLE float positive_power(float x, float y) {
  return static_cast<float>(exp(y * log(static_cast<double>(x))));
}

KEYFOLD_PORTABLE double positive_power(double x, double y) {
  using F = Format<double>;
  const Wide logarithm = wide_log(x);
  const double rough = y * or_special_log(logarithm.high, x);
  const Wide exponent = wide_product({y, 0}, logarithm);
  const double k = nearest(exponent.high * kLog2E<double>);
  const Wide r = wide_sum(exponent.high - k * F::kLn2High, exponent.low - k * F::kLn2Low);
  const Wide lead = wide_sum(1, r.high);
  const double rest = r.low * lead.high + r.high * r.high * exp_series(r.high);
  const double beyond = rough < 0 ? 0 : rough * highest<double>();
  return abs(rough) < F::kExpLimit ? scale(lead.high + (lead.low + rest), k) : beyond;
}

/// Whether x, which is not negative, is a whole number or infinite.
template <class T>
KEYFOLD_PORTABLE bool is_whole(T x) {
  constexpr auto kNoFraction = static_cast<T>(int64_t{1} << Format<T>::kMantissaBits);
  return (x >= kNoFraction) | ((x + kNoFraction) - kNoFraction == x);
}

/// With the special cases of C's pow.
template <class T>
KEYFOLD_PORTABLE T pow(T x, T y) {
  const T infinity = highest<T>();
  const bool whole = is_whole(abs(y));
  const bool odd = whole & !is_whole(abs(y) * T{0.5});
  const T computed = positive_power(abs(x), y);
  const T magnitude = ((y == 0) | (x == 1) | ((x == -1) & whole)) ? T{1} : computed;
  const T result = times_sign(magnitude, odd ? x : T{0});
  return ((x < 0) & (x > -infinity) & !whole) ? infinity - infinity : result;
}

}  // namespace keyfold::math
