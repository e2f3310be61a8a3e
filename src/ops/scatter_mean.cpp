#include "ops/scatter_mean.h"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "core/arrays/dtypes.h"
#include "core/runtime/float_mode.h"
#include "ops/backends.h"
#include "ops/call.h"

namespace keyfold {
namespace {

/// A new tensor of f(element), the elements read as T.
template <class T, class F>
Tensor mapped(const Tensor& tensor, F f) {
  using Result = decltype(f(T{}));
  const Tensor from = tensor.to(dtype_of<T>());
  Tensor to = Tensor::empty(from.shape(), dtype_of<Result>());
  for_host_ranges(from.size(), [&](int64_t begin, int64_t end) {
    std::transform(from.data_as<T>() + begin, from.data_as<T>() + end, to.data_as<Result>() + begin,
                   f);
  });
  return to;
}

Tensor ones_like(const Tensor& tensor) {
  static constexpr int64_t kOne = 1;
  Strides strides = tensor.shape();
  std::fill(strides.begin(), strides.end(), 0);
  return Tensor::borrow(&kOne, tensor.shape(), DType::Int64, {.strides = strides});
}

/// The high and low 32 bits are summed apart, so that each sum fits 64.
template <class T>
Tensor integer_mean(const Tensor& data, const Tensor& updates, const ScatterAdd& add,
                    const int64_t* counts) {
  const auto sum = [&](auto part) { return add(mapped<T>(data, part), mapped<T>(updates, part)); };
  const Tensor high = sum([](T value) { return static_cast<int64_t>(value >> 32); });
  const Tensor low = sum([](T value) { return static_cast<int64_t>(value & 0xffffffff); });
  Tensor mean = Tensor::empty(data.shape(), dtype_of<T>());
  for_host_ranges(mean.size(), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const __int128 total =
          (__int128{high.data_as<int64_t>()[i]} << 32) + low.data_as<int64_t>()[i];
      mean.data_as<T>()[i] = static_cast<T>(total / counts[i] - (total % counts[i] < 0 ? 1 : 0));
    }
  });
  return mean;
}

/// A sum that is not finite is taken again at a scale where only an infinite term makes it so.
template <class T>
Tensor real_mean(const Tensor& data, const Tensor& updates, const ScatterAdd& add,
                 const int64_t* counts) {
  constexpr T kScale = 0x1p64;
  const auto shrink = [](T value) { return value / kScale; };
  Tensor mean = add(data.to(dtype_of<T>()), updates.to(dtype_of<T>()));
  T* values = mean.data_as<T>();
  std::atomic<bool> all_finite = true;
  for_host_ranges(mean.size(), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) values[i] /= static_cast<T>(counts[i]);
    const auto is_finite = [](T value) { return std::isfinite(value); };
    if (!std::all_of(values + begin, values + end, is_finite)) all_finite = false;
  });
  if (all_finite) return mean;
  const Tensor shrunk = add(mapped<T>(data, shrink), mapped<T>(updates, shrink));
  for_host_ranges(mean.size(), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (std::isfinite(values[i])) continue;
      values[i] = shrunk.data_as<T>()[i] / static_cast<T>(counts[i]) * kScale;
    }
  });
  return mean;
}

}  // namespace

void scatter_mean(const Tensor& data, const Tensor& updates, const ScatterAdd& add,
                  const Tensor& out) {
  const DType dtype = data.dtype();
  if (!is_integer(dtype) && !is_float(dtype)) {
    fail<TypeError>("data is ", dtype, "; \"mean\" takes integers and floats");
  }
  const StandardFloatMode float_mode;
  const Tensor counts = add(ones_like(data), ones_like(updates));
  auto* mean = dtype == DType::Float64 ? real_mean<double> : real_mean<float>;
  if (is_integer(dtype)) {
    mean = dtype == DType::UInt64 ? integer_mean<uint64_t> : integer_mean<int64_t>;
  }
  backend_for({}).copy(mean(data, updates, add, counts.data_as<int64_t>()), out);
}

}  // namespace keyfold
