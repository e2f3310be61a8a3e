#include <random>
#include <vector>

#include "gpu.h"
#include "keyfold/cumulative.h"
#include "ops/call.h"

namespace keyfold {
namespace {

using GpuPrefix = GpuTest;

/// Factors whose long products neither vanish nor overflow, which would hide a wrong order.
Tensor near_one(const Shape& shape, DType dtype, uint64_t seed) {
  if (kind_of(dtype) <= Kind::Integer) {
    const Tensor odd = random_values(shape, DType::Int64, seed);
    for (int64_t i = 0; i < odd.size(); ++i) odd.data<int64_t>()[i] |= 1;
    return odd.to(dtype);
  }
  const int64_t parts = is_complex(dtype) ? 2 : 1;
  const Tensor values = random_values(shape, parts == 2 ? DType::Complex128 : DType::Float64, seed);
  for (int64_t i = 0; i < values.size() * parts; ++i) {
    values.data<double>()[i] = values.data<double>()[i] / 4096 + (i % parts == 0 ? 1 : 0);
  }
  return values.to(dtype);
}

Tensor runs_of(const std::vector<int64_t>& lengths, DType dtype = DType::Int64) {
  std::vector<int64_t> ids;
  for (size_t run = 0; run < lengths.size(); ++run) ids.insert(ids.end(), lengths[run], run % 2);
  return Tensor::of(ids).to(dtype);
}

testing::AssertionResult agrees(const Tensor& x, const CumulativeOptions& options = {},
                                Reduce reduce = Reduce::Sum, bool in_place = false) {
  return agrees_with_cpu([&](Device on) {
    CumulativeOptions moved = options;
    if (options.segments) moved.segments = options.segments->to(on);
    if (options.decay) moved.decay = options.decay->to(on);
    if (options.initial) moved.initial = options.initial->to(on);
    if (in_place) moved.out = clone(x.to(on));
    return cumulative(in_place ? *moved.out : x.to(on), reduce, moved);
  });
}

TEST_F(GpuPrefix, EveryReductionAndType) {
  for (int type = 0; type <= static_cast<int>(DType::Complex128); ++type) {
    const auto dtype = static_cast<DType>(type);
    const Tensor x = random_values({530, 2}, dtype, type);
    const Tensor factors = near_one(x.shape(), dtype, type);
    const CumulativeOptions options = {.exclusive = type % 2 == 0};
    EXPECT_TRUE(agrees(x, options)) << name(dtype);
    EXPECT_TRUE(agrees(x, {.decay = factors})) << name(dtype);
    EXPECT_TRUE(agrees(factors, options, Reduce::Prod)) << name(dtype);
    if (is_complex(dtype)) continue;
    for (const Reduce reduce : {Reduce::Min, Reduce::Max, Reduce::LogSumExp}) {
      EXPECT_TRUE(agrees(x, options, reduce)) << name(dtype) << " " << name(reduce);
    }
  }
}

TEST_F(GpuPrefix, LengthsAroundTheBlocks) {
  for (const int64_t length : {1, 31, 255, 256, 257, 512, 513, 65536, 65537, 131072 + 300}) {
    const Tensor x = random_values({length}, DType::Float32, length);
    EXPECT_TRUE(agrees(x)) << length;
    EXPECT_TRUE(
        agrees(x, {.exclusive = true, .reverse = true, .decay = near_one({length}, x.dtype(), 1)},
               Reduce::Sum, /*in_place=*/true))
        << length;
  }
}

TEST_F(GpuPrefix, ContiguousRows) {
  for (const DType dtype : computed_types()) {
    for (const Shape& shape : {Shape{37, 16}, Shape{3, 2, 777}}) {
      const Tensor x = random_values(shape, dtype, 1);
      const Tensor initial = random_values(shape.slice(0, shape.size() - 1), dtype, 2);
      EXPECT_TRUE(agrees(x, {.axis = -1})) << name(dtype);
      EXPECT_TRUE(agrees(x, {.axis = -1, .exclusive = true, .initial = initial})) << name(dtype);
    }
  }
  const Tensor counts = random_values({2, 66000}, DType::Int32, 3);
  EXPECT_TRUE(agrees(counts, {.axis = 1, .dtype = DType::Int64}));
  EXPECT_TRUE(agrees(counts.to(DType::Float32), {.axis = 1}, Reduce::Sum, /*in_place=*/true));
  const Tensor zeros = Tensor::of(std::vector<float>(600, -0.0F));
  EXPECT_TRUE(agrees(zeros, {.initial = zeros.view({}, {})}));
}

TEST_F(GpuPrefix, EachRunIsAnArrayOfItsOwn) {
  // The run of 65400 has 256 slots but no whole unit above them, whose slot is the next run's.
  const Tensor long_runs = runs_of({70, 65400, 66000, 3, 256, 257, 1, 1, 511, 512, 600, 65537});
  const Tensor x = random_values(long_runs.shape(), DType::Float32, 1);
  EXPECT_TRUE(agrees(x, {.segments = long_runs}));
  EXPECT_TRUE(agrees(x, {.exclusive = true, .reverse = true, .segments = long_runs}));

  for (const DType ids : {DType::Int8, DType::UInt16, DType::Int32}) {
    const Tensor runs = runs_of({256, 1, 255, 2, 300, 256, 5, 5, 700, 1}, ids);
    const Tensor wide = random_values({runs.size(), 5}, DType::Float64, 2);
    EXPECT_TRUE(agrees(wide, {.exclusive = ids == DType::Int8,
                              .segments = runs,
                              .decay = near_one({runs.size(), 1}, DType::Float32, 3)}));
  }
  EXPECT_TRUE(agrees(random_values({9}, DType::Int32, 4), {.segments = runs_of({4, 5})}));
}

TEST_F(GpuPrefix, EachRunStartsFromInitial) {
  const Tensor runs = runs_of({256, 1, 255, 2, 300, 256, 5, 66000, 700, 1});
  for (const DType dtype : {DType::Int16, DType::Float32, DType::Complex64}) {
    const Tensor x = random_values({runs.size(), 2}, dtype, 1);
    const Tensor initial = random_values({2}, dtype, 2);
    EXPECT_TRUE(agrees(x, {.segments = runs, .initial = initial})) << name(dtype);
    EXPECT_TRUE(agrees(x, {.exclusive = true,
                           .reverse = true,
                           .segments = runs,
                           .decay = near_one({2}, dtype, 3),
                           .initial = initial}))
        << name(dtype);
  }
  const Tensor x = random_values({3, 600, 2}, DType::Float64, 4);
  const Tensor initial = random_values({3, 1}, DType::Float32, 5);
  for (const Reduce reduce : {Reduce::Prod, Reduce::Min, Reduce::LogSumExp}) {
    EXPECT_TRUE(agrees(x, {.axis = 1, .exclusive = true, .initial = initial}, reduce));
  }
}

TEST_F(GpuPrefix, RandomRuns) {
  std::mt19937 random(1);
  for (int round = 0; round < 12; ++round) {
    std::vector<int64_t> lengths(6);
    for (int64_t& length : lengths) {
      const int64_t span = random() % 6 == 0 ? 65536 : 256;
      length = std::max<int64_t>(
          1, span * static_cast<int>(random() % 3) + static_cast<int>(random() % 601) - 300);
    }
    const Tensor runs = runs_of(lengths);
    const Tensor x = random_values({runs.size(), 1 + round % 2}, DType::Float32, round);
    EXPECT_TRUE(agrees(x, {.exclusive = round % 3 == 0, .segments = runs})) << round;
  }
}

TEST_F(GpuPrefix, TheFourthLevel) {
  EXPECT_TRUE(agrees(random_values({(1 << 24) + 66000}, DType::Float32, 1), {.exclusive = true}));
}

TEST_F(GpuPrefix, LeavesOutLevelsThatHaveNotBegun) {
  const Tensor x = Tensor::of(std::vector<float>(600, -0.0F));
  const Tensor decay = Tensor::of(std::vector<float>(600, -1e30F));
  EXPECT_TRUE(agrees(x, {.exclusive = true, .decay = decay}));
  EXPECT_TRUE(agrees(decay, {.exclusive = true, .dtype = DType::Complex64}, Reduce::Prod));
}

TEST_F(GpuPrefix, AnyAxisAndLayout) {
  const Tensor memory = random_values({24000}, DType::Float32, 1);
  const Tensor decay = near_one({7}, DType::Float64, 2);
  for (const Strides& strides : {Strides{8400, 28, 4}, {4, 20, 6000}, {0, -8, 4000}}) {
    for (const int64_t axis : {0, 1, -1}) {
      EXPECT_TRUE(agrees_with_cpu([&](Device on) {
        return cumsum(memory.to(on).view({5, 300, 7}, strides, 4000),
                      {.axis = axis, .decay = decay.to(on), .dtype = DType::Float16});
      }));
    }
  }
}

TEST_F(GpuPrefix, ManyAdjacentColumns) {
  // Enough for the kernel that gives each column a thread, on up to 160 multiprocessors.
  const int64_t columns = 64 * 160 + 3;
  for (const DType dtype : {DType::Float32, DType::Float16, DType::BFloat16}) {
    const Tensor x = random_values({dtype == DType::Float32 ? 530 : 40, columns}, dtype, 1);
    EXPECT_TRUE(agrees(x));
    EXPECT_TRUE(agrees(x, {.exclusive = true, .initial = random_values({columns}, dtype, 5)}));
    EXPECT_TRUE(agrees(x, {.exclusive = true, .decay = near_one(x.shape(), dtype, 2)}, Reduce::Sum,
                       /*in_place=*/true));
    EXPECT_TRUE(agrees(x, {.reverse = true, .decay = near_one({columns}, DType::Float64, 3)}));
  }
  EXPECT_TRUE(agrees(random_values({3, 5, columns}, DType::Float32, 4), {.axis = 1}));
}

}  // namespace
}  // namespace keyfold
