// What tests that compare a GPU with the CPU share.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "keyfold/runtime.h"
#include "keyfold/segment.h"
#include "keyfold/tensor.h"

namespace keyfold {

inline constexpr Device kGpu = {DeviceKind::Cuda, 0};

class GpuTest : public testing::Test {
 protected:
  void SetUp() override {
    if (info().cuda.devices.empty()) GTEST_SKIP() << "no GPU: " << info().cuda.problem;
  }
};

/// Seeded values of that type on the CPU; floats span several magnitudes, so that order shows.
Tensor random_values(const Shape& shape, DType dtype, uint64_t seed);

/// Seeded Int64 ids in [low, high) on the CPU. If skewed, small ones are far more frequent.
Tensor random_ids(const Shape& shape, int64_t low, int64_t high, uint64_t seed,
                  bool skewed = false);

/// The types that operators compute with.
std::vector<DType> computed_types();

/// Whether two tensors, on any devices, have one shape and type and the same bits but for NaNs'.
testing::AssertionResult same_bits(const Tensor& expected, const Tensor& actual);

/// Runs `compute` for the CPU and for the GPU, and compares the results.
testing::AssertionResult agrees_with_cpu(const std::function<Tensor(Device)>& compute);

/// The same for segment_reduce of CPU tensors, with a Plan and without.
testing::AssertionResult reduces_alike(const Tensor& x, const Tensor& ids,
                                       std::optional<int64_t> segments, Reduce reduce,
                                       const SegmentOptions& options = {});

/// The same for a computation that must throw IndexError, whose messages are compared.
testing::AssertionResult rejects_like_cpu(const std::function<void(Device)>& compute);

}  // namespace keyfold
