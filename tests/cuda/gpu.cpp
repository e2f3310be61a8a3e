#include "gpu.h"

#include <cmath>
#include <complex>
#include <cstring>
#include <random>

#include "core/arrays/dtypes.h"

namespace keyfold {

Tensor random_values(const Shape& shape, DType dtype, uint64_t seed) {
  std::mt19937_64 random(seed);
  const bool whole = kind_of(dtype) <= Kind::Integer;
  const DType wide = is_complex(dtype) ? DType::Complex128 : DType::Float64;
  const Tensor values = Tensor::empty(shape, whole ? DType::Int64 : wide);
  for (int64_t i = 0; i < values.size() * (is_complex(dtype) ? 2 : 1); ++i) {
    const auto bits = static_cast<int64_t>(random());
    if (whole) {
      values.data_as<int64_t>()[i] = dtype == DType::Bool ? bits & 1 : bits;
    } else {
      values.data<double>()[i] = std::ldexp(static_cast<double>(bits), -65 + (bits & 7));
    }
  }
  return values.to(dtype);
}

Tensor random_ids(const Shape& shape, int64_t low, int64_t high, uint64_t seed, bool skewed) {
  std::mt19937_64 random(seed);
  Tensor ids = Tensor::empty(shape, DType::Int64);
  for (int64_t i = 0; i < ids.size(); ++i) {
    const auto uniform = static_cast<int64_t>(random() % (high - low));
    ids.data<int64_t>()[i] = low + (skewed ? uniform >> (random() % 24) : uniform);
  }
  return ids;
}

std::vector<DType> computed_types() {
  std::vector<DType> types;
  for (int index = 0; !is_float8(static_cast<DType>(index)); ++index) {
    types.push_back(static_cast<DType>(index));
  }
  return types;
}

testing::AssertionResult same_bits(const Tensor& expected, const Tensor& actual) {
  if (expected.spec() != actual.spec()) {
    return testing::AssertionFailure() << join_text("expected ", expected.dtype(), expected.shape(),
                                                    ", got ", actual.dtype(), actual.shape());
  }
  const Tensor a = expected.to(Device{});
  const Tensor b = actual.to(Device{});
  if (a.size() == 0 || memcmp(a.data(), b.data(), a.size() * itemsize(a.dtype())) == 0) {
    return testing::AssertionSuccess();
  }
  const bool whole = kind_of(a.dtype()) <= Kind::Integer;
  const Tensor wide_a = a.to(whole ? DType::Int64 : DType::Complex128);
  const Tensor wide_b = b.to(wide_a.dtype());
  const int parts = whole ? 1 : 2;
  for (int64_t i = 0; i < a.size() * parts; ++i) {
    const int64_t x = wide_a.data_as<int64_t>()[i];
    const int64_t y = wide_b.data_as<int64_t>()[i];
    const auto real_x = bit_cast<double>(x);
    const auto real_y = bit_cast<double>(y);
    if (x == y || (!whole && std::isnan(real_x) && std::isnan(real_y))) continue;
    return testing::AssertionFailure()
           << "element " << i / parts << " is "
           << (whole ? join_text(y, ", not ", x) : join_text(real_y, ", not ", real_x));
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult agrees_with_cpu(const std::function<Tensor(Device)>& compute) {
  const Tensor actual = compute(kGpu);
  if (actual.device() != kGpu) return testing::AssertionFailure() << "the result left the GPU";
  return same_bits(compute(Device{}), actual);
}

testing::AssertionResult reduces_alike(const Tensor& x, const Tensor& ids,
                                       std::optional<int64_t> segments, Reduce reduce,
                                       const SegmentOptions& options) {
  const auto compute = [&](Device on, bool planned) {
    SegmentOptions moved = options;
    if (moved.rows) moved.rows = moved.rows->to(on);
    if (moved.weights) moved.weights = moved.weights->to(on);
    SegmentIds keys = ids.to(on);
    if (planned) keys = Plan(ids.to(on), segments, {options.invalid});
    return segment_reduce(x.to(on), keys, segments, reduce, moved);
  };
  const Tensor expected = compute(Device{}, false);
  for (const bool planned : {false, true}) {
    if (auto same = same_bits(expected, compute(kGpu, planned)); !same) {
      return same << join_text(" in ", reduce, " of ", x.dtype(), x.shape(), ", planned ", planned);
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult rejects_like_cpu(const std::function<void(Device)>& compute) {
  const auto message = [&](Device on) -> std::string {
    try {
      compute(on);
    } catch (const IndexError& error) {
      return error.what();
    }
    return join_text("no error on ", on);
  };
  const std::string expected = message(Device{});
  const std::string actual = message(kGpu);
  if (expected == actual) return testing::AssertionSuccess();
  return testing::AssertionFailure() << actual << ", not " << expected;
}

}  // namespace keyfold
