#include "core/reductions/math.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>
#include <vector>

namespace keyfold {
namespace {

template <class T>
using Limits = std::numeric_limits<T>;

/// How far `got` is from `exact`, in units of T's last place. Zeros, infinities and NaN must match.
template <class T>
double ulps(T got, long double exact) {
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(rounded) || std::isnan(got)) {
    return std::isnan(rounded) && std::isnan(got) ? 0 : INFINITY;
  }
  if (std::signbit(got) != std::signbit(rounded)) return INFINITY;
  if (std::isinf(rounded) || exact == 0) return got == rounded ? 0 : INFINITY;
  const int exponent = std::max(std::ilogb(exact), Limits<T>::min_exponent - 1);
  return static_cast<double>(std::ldexp(std::abs(got - exact), Limits<T>::digits - 1 - exponent));
}

template <class T>
std::vector<T> special_values() {
  std::vector<T> values = {Limits<T>::quiet_NaN()};
  for (const T value :
       {T{0}, Limits<T>::denorm_min(), Limits<T>::min(), Limits<T>::epsilon(), T{0.5}, T{1}, T{2},
        T{2.5}, T{3}, 2 / Limits<T>::epsilon() - 1, Limits<T>::max(), Limits<T>::infinity()}) {
    values.insert(values.end(), {value, -value});
  }
  return values;
}

/// Any bits at all, and the ranges in which the functions do their work.
template <class T>
std::vector<T> samples() {
  std::mt19937_64 random(1);
  std::uniform_real_distribution<T> unit(-1, 1);
  std::vector<T> values = special_values<T>();
  for (int i = 0; i < 40000; ++i) {
    values.insert(values.end(), {bit_cast<T>(static_cast<BitsOf<T>>(random())), unit(random) * 2,
                                 unit(random) * 20, unit(random) * math::Format<T>::kExpLimit,
                                 std::ldexp(unit(random), -(i % 60))});
  }
  return values;
}

template <class T>
void expect_within(double limit, T (*function)(T), long double (*exact)(long double)) {
  double worst = 0;
  T where = 0;
  for (const T x : samples<T>()) {
    if (const double error = ulps(function(x), exact(x)); error > worst) {
      worst = error;
      where = x;
    }
  }
  EXPECT_LE(worst, limit) << "at " << where;
}

template <class T>
class Math : public testing::Test {};
using Reals = testing::Types<float, double>;
TYPED_TEST_SUITE(Math, Reals);

TYPED_TEST(Math, Exp) { expect_within<TypeParam>(1.1, math::exp, expl); }
TYPED_TEST(Math, Log) { expect_within<TypeParam>(1.3, math::log, logl); }
TYPED_TEST(Math, Log1p) { expect_within<TypeParam>(1.5, math::log1p, log1pl); }
TYPED_TEST(Math, Tanh) { expect_within<TypeParam>(2.5, math::tanh, tanhl); }
TYPED_TEST(Math, Sigmoid) {
  expect_within<TypeParam>(2.5, math::sigmoid, [](long double x) { return 1 / (1 + expl(-x)); });
}

TYPED_TEST(Math, PowOverItsWholeRange) {
  using T = TypeParam;
  std::mt19937_64 random(2);
  std::uniform_real_distribution<T> exponent(-math::Format<T>::kExpLimit,
                                             math::Format<T>::kExpLimit);
  for (const T x : samples<T>()) {
    const T any = exponent(random) / std::log(std::abs(x));
    const T y = x < 0 ? std::round(any) : any;
    ASSERT_LE(ulps(math::pow(x, y), powl(x, y)), 1.5) << x << " ** " << y;
  }
}

TYPED_TEST(Math, PowAtSpecialValues) {
  for (const TypeParam x : special_values<TypeParam>()) {
    for (const TypeParam y : special_values<TypeParam>()) {
      EXPECT_LE(ulps(math::pow(x, y), powl(x, y)), 1) << x << " ** " << y;
    }
  }
}

TYPED_TEST(Math, SmallWholePowersAreExact) {
  for (TypeParam base = -40; base <= 40; ++base) {
    TypeParam expected = 1;
    for (TypeParam exponent = 0; exponent <= 4; ++exponent, expected *= base) {
      EXPECT_EQ(math::pow(base, exponent), expected);
    }
  }
}

}  // namespace
}  // namespace keyfold
