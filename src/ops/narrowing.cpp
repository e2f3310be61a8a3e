// Nearly always the values fit, which one pass shows. If some do not, the answer may still be
// right, as with a weight of -1 on unsigned values. The same kernel in float64 tells.
#include "ops/narrowing.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <span>

#include "core/arrays/layout.h"
#include "core/reductions/prefix.h"
#include "ops/call.h"

namespace keyfold {
namespace {

template <class T>
std::span<T> numbers_in(const Tensor& host) {
  return {host.data_as<T>(), static_cast<size_t>(host.size() * itemsize(host.dtype())) / sizeof(T)};
}

DType widest_like(DType dtype) { return is_complex(dtype) ? DType::Complex128 : DType::Float64; }

/// Calls f with the tensor's elements on the host, in pieces, so that no layout needs a whole copy.
template <class F>
void for_each_piece(const Tensor& tensor, const F& f) {
  constexpr int64_t kPieceElements = 1 << 18;
  if (tensor.size() <= kPieceElements || tensor.is_contiguous()) return f(tensor.to(Device{}));
  int axis = 0;
  while (tensor.shape()[axis] == 1) ++axis;
  const int64_t length = tensor.shape()[axis];
  if (tensor.strides()[axis] == 0) return for_each_piece(narrow(tensor, axis, 0, 1), f);
  for_each_piece(narrow(tensor, axis, 0, length / 2), f);
  for_each_piece(narrow(tensor, axis, length / 2, length - length / 2), f);
}

[[noreturn]] void refuse(const char* argument, double value, DType narrow, DType wide) {
  fail<ValueError>(argument, " holds ", value, ", which ", narrow, " cannot hold; pass dtype=\"",
                   wide, "\"");
}

/// The least value of an integer type, and the first one past its greatest.
std::pair<double, double> range_of(DType dtype) {
  const double span = std::ldexp(1.0, static_cast<int>(8 * itemsize(dtype)));
  return is_signed_integer(dtype) ? std::pair(-span / 2, span / 2) : std::pair(0.0, span);
}

/// `exact` returns the result in float64, on the host.
template <class Exact>
void check_integers(const char* argument, const Tensor& given, DType result, const Exact& exact) {
  if (!is_integer(given.dtype())) return;
  const auto range = range_of(result);
  const auto is_outside = [&](double value) {
    return value < range.first || value >= range.second;
  };
  const auto [least, past] = range_of(given.dtype());
  if (least >= range.first && past <= range.second) return;

  const double misfit = visit_integer(given.dtype(), [&]<class T>() {
    T low = 0;
    T high = 0;
    for_each_piece(given, [&](const Tensor& piece) {
      // std::minmax would branch on each pair.
      for (const T value : numbers_in<T>(piece)) {
        low = std::min(low, value);
        high = std::max(high, value);
      }
    });
    return static_cast<double>(is_outside(static_cast<double>(high)) ? high : low);
  });
  if (!is_outside(misfit)) return;
  const Tensor sums = exact();
  const std::span<const double> numbers = numbers_in<double>(sums);
  if (std::ranges::none_of(numbers, is_outside)) return;
  const auto fits_int64 = [](double sum) { return std::abs(sum) < 0x1p63; };
  const bool suffices = fits_int64(misfit) && std::ranges::all_of(numbers, fits_int64);
  refuse(argument, misfit, result, suffices ? DType::Int64 : DType::Float64);
}

bool is_below_float32(double value) { return value != 0 && std::abs(value) < FLT_MIN; }
bool is_above_float32(double value) {
  return std::abs(value) > FLT_MAX && std::abs(value) <= DBL_MAX;
}

/// Reads only the exponents, in a loop that vectorises. It also flags infinities and NaN.
bool may_have_misfit(std::span<const double> values) {
  const auto upper_half = [](double number) {
    return static_cast<int32_t>(std::bit_cast<uint64_t>(number) >> 32) & INT32_MAX;
  };
  int32_t found = 0;
  for (const double value : values) {
    const int32_t size = upper_half(value);
    const int32_t is_small = size < upper_half(FLT_MIN) ? size : 0;
    found |= is_small | static_cast<int32_t>(size >= upper_half(FLT_MAX));
  }
  return found != 0;
}

/// Refuses a value that overflows the accumulator. Returns one that underflows it, or 0.
double check_floats(const char* argument, const Tensor& given, DType accumulator) {
  const DType wide = widest_like(accumulator);
  if (given.dtype() != widest_like(given.dtype()) || accumulator == wide) return 0;
  double small = 0;
  for_each_piece(given, [&](const Tensor& piece) {
    if (!may_have_misfit(numbers_in<double>(piece))) return;
    for (const double value : numbers_in<double>(piece)) {
      if (is_above_float32(value)) refuse(argument, value, accumulator, wide);
      if (is_below_float32(value)) small = value;
    }
  });
  return small;
}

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

/// Whether what underflow takes from the weights is more than the rounding error of some sum.
bool underflow_matters(const Backend& backend, const Fold& fold, Keys keys, const Tensor& given) {
  const Tensor lost = clone(given.to(Device{}).to(widest_like(fold.accumulator)));
  for (double& weight : numbers_in<double>(lost)) {
    weight = is_below_float32(weight) ? weight - static_cast<float>(weight) : 0;
  }
  const Tensor errors = fold_apart(backend, fold, keys, lost);
  const Tensor sums = fold_apart(backend, fold, keys, fold.weights);
  const auto is_lost_in = [](double error, double sum) {
    return !(std::abs(error) > std::max<double>(FLT_MIN, FLT_EPSILON * std::abs(sum)));
  };
  return !std::ranges::equal(numbers_in<double>(errors), numbers_in<double>(sums), is_lost_in);
}

bool needs_check(const Backend& backend, const Tensor& given, DType result) {
  return given.dtype() != result && given.size() > 0 && backend.can_wait();
}

}  // namespace

void check_narrowed_weights(const Backend& backend, const Fold& fold, Keys keys,
                            const Tensor& given) {
  if (!needs_check(backend, given, fold.out.dtype())) return;
  if (is_integer(fold.out.dtype())) {
    return check_integers("weights", given, fold.out.dtype(), [&] {
      return fold_apart(backend, fold, keys, given.to(DType::Float64));
    });
  }
  const double small = check_floats("weights", given, fold.accumulator);
  if (small != 0 && underflow_matters(backend, fold, keys, given)) {
    refuse("weights", small, fold.accumulator, widest_like(fold.accumulator));
  }
}

void check_narrowed_fill(const Backend& backend, const Fold& fold, Keys keys, const Scalar& given) {
  using Number = std::complex<double>;
  const auto is_finite = [](Number z) {
    return std::isfinite(z.real()) && std::isfinite(z.imag());
  };
  const DType dtype = fold.out.dtype();
  Number asked;
  const Element wide = to_element(given, DType::Complex128, "fill");
  std::memcpy(static_cast<void*>(&asked), wide.bytes.data(), sizeof(asked));
  const Number held = Tensor::borrow(fold.fill.bytes.data(), {}, dtype).to_vector<Number>()[0];
  if (is_finite(held) || !is_finite(asked) || !backend.can_wait()) return;
  const Tensor counts = backend.allocate({fold.out.shape()[1]}, DType::Int64);
  backend.count(keys, counts);
  if (!fold.has_gaps() && std::ranges::count(counts.to_vector<int64_t>(), 0) == 0) return;
  refuse("fill", std::isfinite(held.real()) ? asked.imag() : asked.real(), dtype,
         widest_like(dtype));
}

void check_narrowed_decay(const Backend& backend, const Prefix& prefix, const Tensor& given) {
  if (!needs_check(backend, given, prefix.out.dtype())) return;
  if (!is_integer(prefix.out.dtype())) {
    check_floats("decay", given, prefix.accumulator);
    return;
  }
  check_integers("decay", given, prefix.out.dtype(), [&] {
    Prefix exact = prefix;
    exact.accumulator = DType::Float64;
    if (exact.initial.has_storage()) exact.initial = exact.initial.to(DType::Float64);
    exact.out = backend.allocate(prefix.out.shape(), DType::Float64);
    backend.prefix(exact);
    return exact.out.to(Device{});
  });
}

void check_narrowed_initial(const Backend& backend, const Prefix& prefix, const Tensor& given) {
  if (!needs_check(backend, given, prefix.out.dtype())) return;
  if (!is_integer(prefix.out.dtype())) {
    check_floats("initial", given, prefix.accumulator);
    return;
  }
  const auto itself = [&] { return given.to(Device{}).to(DType::Float64); };
  check_integers("initial", given, prefix.out.dtype(), itself);
  // Sums and products may wrap on the way, but a comparison needs the true value.
  if (is_extreme(prefix.combine)) check_integers("initial", given, prefix.accumulator, itself);
}

}  // namespace keyfold
