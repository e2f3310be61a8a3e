// Weights of a wider type than the result. Nearly always they fit, which one pass shows. If some do
// not, the answer may still be right, as with -1 on unsigned values. A fold in float64 tells.
#include "ops/weights.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <span>

#include "ops/call.h"

namespace keyfold {
namespace {

template <class T>
std::span<T> numbers_in(const Tensor& host) {
  return {host.data_as<T>(), static_cast<size_t>(host.size() * itemsize(host.dtype())) / sizeof(T)};
}

DType widest_like(DType dtype) { return is_complex(dtype) ? DType::Complex128 : DType::Float64; }

/// Runs the fold with those weights and in their type, and returns its numbers on the host.
Tensor fold_apart(const Backend& backend, Fold fold, Keys keys, const Tensor& weights) {
  fold.weights = weights.to(fold.out.device()).reshape(fold.weights.shape());
  fold.accumulator = weights.dtype();
  fold.fill = {};
  fold.out_is_new = true;
  fold.out = backend.allocate(fold.out.shape(), weights.dtype());
  backend.fold(fold, keys);
  return fold.out.to(Device{}).to(widest_like(weights.dtype()));
}

[[noreturn]] void refuse(double weight, DType narrow, DType wide) {
  fail<ValueError>("weights holds ", weight, ", which ", narrow, " cannot hold; pass dtype=\"",
                   wide, "\", or scale the weights");
}

/// The least value of an integer type, and the first one past its greatest.
std::pair<double, double> range_of(DType dtype) {
  const double span = std::ldexp(1.0, static_cast<int>(8 * itemsize(dtype)));
  return is_signed_integer(dtype) ? std::pair(-span / 2, span / 2) : std::pair(0.0, span);
}

void check_integers(const Backend& backend, const Fold& fold, Keys keys, const Tensor& given) {
  const DType result = fold.out.dtype();
  const auto range = range_of(result);
  const auto is_outside = [&](double value) {
    return value < range.first || value >= range.second;
  };
  const auto [least, past] = range_of(given.dtype());
  if (least >= range.first && past <= range.second) return;

  const Tensor host = given.to(Device{});
  const double misfit = visit_integer(given.dtype(), [&]<class T>() {
    T low = 0;
    T high = 0;
    for (const T weight : numbers_in<T>(host)) {
      low = std::min(low, weight);
      high = std::max(high, weight);
    }
    return static_cast<double>(is_outside(static_cast<double>(high)) ? high : low);
  });
  if (!is_outside(misfit)) return;
  const Tensor sums = fold_apart(backend, fold, keys, given.to(DType::Float64));
  if (std::ranges::any_of(numbers_in<double>(sums), is_outside)) {
    refuse(misfit, result,
           itemsize(result) == 8 || given.dtype() == DType::UInt64 ? DType::Float64 : DType::Int64);
  }
}

bool is_below_float32(double weight) { return weight != 0 && std::abs(weight) < FLT_MIN; }
bool is_above_float32(double weight) {
  return std::abs(weight) > FLT_MAX && std::abs(weight) <= DBL_MAX;
}

/// Reads only the exponents, in a loop that vectorises. It also flags infinities and NaN.
bool may_have_misfit(std::span<const double> weights) {
  const auto upper_half = [](double value) {
    return static_cast<int32_t>(std::bit_cast<uint64_t>(value) >> 32) & INT32_MAX;
  };
  int32_t found = 0;
  for (const double weight : weights) {
    const int32_t size = upper_half(weight);
    const int32_t is_small = size < upper_half(FLT_MIN) ? size : 0;
    found |= is_small | static_cast<int32_t>(size >= upper_half(FLT_MAX));
  }
  return found != 0;
}

void check_floats(const Backend& backend, const Fold& fold, Keys keys, const Tensor& given) {
  const DType wide = widest_like(fold.accumulator);
  if (given.dtype() != widest_like(given.dtype()) || fold.accumulator == wide) return;
  const Tensor host = given.to(Device{});
  const auto is_misfit = [](double weight) {
    return is_below_float32(weight) || is_above_float32(weight);
  };
  const std::span<double> weights = numbers_in<double>(host);
  if (!may_have_misfit(weights)) return;
  const auto misfit = std::ranges::find_if(weights, is_misfit);
  if (misfit == weights.end()) return;

  // What the narrowed weights leave out, beside what they give.
  const Tensor lost = clone(host.to(wide));
  for (double& weight : numbers_in<double>(lost)) {
    if (is_above_float32(weight)) refuse(weight, fold.accumulator, wide);
    weight = is_below_float32(weight) ? weight - static_cast<float>(weight) : 0;
  }
  const Tensor errors = fold_apart(backend, fold, keys, lost);
  const Tensor results = fold_apart(backend, fold, keys, fold.weights);
  const std::span<const double> sums = numbers_in<double>(results);
  for (size_t index = 0; index < sums.size(); ++index) {
    const double tolerance = std::max<double>(FLT_MIN, FLT_EPSILON * std::abs(sums[index]));
    if (std::abs(errors.data_as<double>()[index]) > tolerance)
      refuse(*misfit, fold.accumulator, wide);
  }
}

}  // namespace

void check_narrowed_weights(const Backend& backend, const Fold& fold, Keys keys,
                            const Tensor& given) {
  if (given.dtype() == fold.out.dtype() || !backend.can_wait()) return;
  if (!is_integer(fold.out.dtype())) return check_floats(backend, fold, keys, given);
  if (is_integer(given.dtype())) check_integers(backend, fold, keys, given);
}

}  // namespace keyfold
