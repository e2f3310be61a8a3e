// Segment reductions: every path through grouping and folding gives the CPU's bits.
#include <algorithm>
#include <random>

#include "core/arrays/layout.h"
#include "core/reductions/dot.h"
#include "gpu.h"
#include "keyfold/sampled_dot.h"
#include "keyfold/segment.h"
#include "ops/call.h"

namespace keyfold {
namespace {

using GpuFold = GpuTest;

/// Shuffled ids in which key k occurs lengths[k] times.
Tensor ids_with_lengths(const std::vector<int64_t>& lengths, uint64_t seed) {
  std::vector<int64_t> ids;
  for (size_t key = 0; key < lengths.size(); ++key) ids.insert(ids.end(), lengths[key], key);
  std::shuffle(ids.begin(), ids.end(), std::mt19937_64(seed));
  return Tensor::of(ids);
}

TEST_F(GpuFold, EveryTypeAndReduction) {
  const Tensor ids = ids_with_lengths({3, 0, 300, 1, 20}, 1);
  for (const DType dtype : computed_types()) {
    for (const int64_t width : {3, 16}) {
      const Tensor x = random_values({ids.size(), width}, dtype, 2);
      for (const Reduce reduce : {Reduce::Sum, Reduce::Prod, Reduce::Mean}) {
        EXPECT_TRUE(reduces_alike(x, ids, 6, reduce));
      }
      if (is_complex(dtype)) continue;
      for (const Reduce reduce :
           {Reduce::Min, Reduce::Max, Reduce::ArgMin, Reduce::ArgMax, Reduce::LogSumExp}) {
        EXPECT_TRUE(reduces_alike(x, ids, 6, reduce));
      }
    }
  }
}

// Long groups that start at every distance from a slot's edge, beside short and empty ones.
TEST_F(GpuFold, LengthsAroundABlock) {
  std::mt19937_64 random(3);
  const std::vector<int64_t> choices = {0, 1, 127, 128, 255, 256, 257, 383, 384, 511, 512, 513};
  for (int round = 0; round < 8; ++round) {
    std::vector<int64_t> lengths(40);
    for (int64_t& length : lengths) length = choices[random() % choices.size()];
    const Tensor ids = ids_with_lengths(lengths, round);
    const Tensor x = random_values({ids.size(), 1 + round % 2 * 3}, DType::Float32, round);
    EXPECT_TRUE(reduces_alike(x, ids, 40, Reduce::Sum));
  }
}

TEST_F(GpuFold, LengthsAroundABlockOfBlocks) {
  const Tensor ids = ids_with_lengths({65537, 65537, 0, 65536, 3, 131073, 257, 65535, 65537}, 4);
  for (const DType dtype : {DType::Float32, DType::BFloat16, DType::Float64}) {
    EXPECT_TRUE(reduces_alike(random_values({ids.size()}, dtype, 5), ids, 9, Reduce::Mean));
  }
  EXPECT_TRUE(
      reduces_alike(random_values({ids.size(), 4}, DType::Float32, 6), ids, 9, Reduce::Sum));
}

TEST_F(GpuFold, FourLevels) {
  constexpr int64_t kLong = (1 << 24) + 300;
  const Tensor row = random_values({1}, DType::Float32, 7);
  EXPECT_TRUE(agrees_with_cpu([&](Device on) {
    const Plan plan = Plan::from_offsets(Tensor::of<int64_t>({0, 5, 5 + kLong}).to(on));
    return segment_reduce(row.to(on).view({5 + kLong}, {0}), plan);
  }));
}

TEST_F(GpuFold, FewAndManyKeysWithDroppedIds) {
  for (const int64_t size : {0, 1, 1024, 1025, 66000}) {
    for (const int64_t keys : {1, 256, 12000, 12001, 300000}) {
      const Tensor ids = random_ids({size}, -1, keys + 2, size + keys, keys % 2 == 0);
      const Tensor x = random_values({size, 1 + keys % 2}, DType::Float32, 8);
      EXPECT_TRUE(reduces_alike(x, ids, keys, Reduce::Sum, {.fill = 7.0, .invalid = Invalid::Drop}))
          << keys << " keys";
    }
  }
}

TEST_F(GpuFold, RowsWeightsAndAMiddleAxis) {
  const Tensor ids = random_ids({900}, -1, 30, 9, true);
  const Tensor rows = random_ids({900}, -1, 52, 10).to(DType::Int16);
  for (const DType dtype : {DType::Float32, DType::BFloat16, DType::Int32, DType::Complex64}) {
    for (const int64_t depth : {2, 8}) {
      const Tensor x = random_values({2, 50, 4, depth}, dtype, 11);
      for (const Shape& shape : {Shape{900}, Shape{900, 4}, Shape{900, 4, depth}}) {
        EXPECT_TRUE(reduces_alike(x, ids, 30, Reduce::Sum,
                                  {.axis = 1,
                                   .rows = rows,
                                   .weights = random_values(shape, dtype, 12),
                                   .invalid = Invalid::Drop}));
      }
    }
  }
}

TEST_F(GpuFold, AResultWiderThanTheValues) {
  const Tensor ids = ids_with_lengths({400, 0, 9}, 13);
  for (const DType from : {DType::Int8, DType::Float16, DType::Float32}) {
    const Tensor x = random_values({ids.size(), 8}, from, 14);
    for (const DType to : {DType::Float32, DType::Float64}) {
      for (const Reduce reduce : {Reduce::Sum, Reduce::Max}) {
        EXPECT_TRUE(reduces_alike(x, ids, 3, reduce, {.fill = 0.1, .dtype = to}));
      }
    }
  }
}

TEST_F(GpuFold, StridedValuesAndOut) {
  const Tensor memory = random_values({8000}, DType::Float32, 15);
  for (const int64_t keys : {20, 13000}) {
    const Tensor ids = random_ids({400}, 0, keys, 16, true);
    for (const Strides& strides : {Strides{-64, 4}, {36, 4}, {4, 1600}, {0, 4}}) {
      EXPECT_TRUE(agrees_with_cpu([&](Device on) {
        const Tensor x = memory.to(on).view({400, 8}, strides, strides[0] < 0 ? 25600 : 0);
        const Tensor out = Tensor::empty({8 * keys}, DType::Float32, on);
        return segment_reduce(x, ids.to(on), keys, Reduce::Sum,
                              {.fill = 2.0, .out = out.view({keys, 8}, {4, 4 * keys})});
      }));
    }
  }
}

TEST_F(GpuFold, SoftmaxAndVariance) {
  const Tensor ids = random_ids({700}, -1, 9, 17, true);
  for (const DType dtype : {DType::Float16, DType::Float32, DType::Float64, DType::Bool}) {
    const Tensor x = random_values({2, 700, 8}, dtype, 18);
    EXPECT_TRUE(agrees_with_cpu([&](Device on) {
      return segment_softmax(x.to(on), ids.to(on), 10, {1, Invalid::Drop});
    }));
    EXPECT_TRUE(agrees_with_cpu([&](Device on) {
      return segment_var(x.to(on), ids.to(on), 10, {1, 1.0, Invalid::Drop});
    }));
  }
}

TEST_F(GpuFold, PlansShowTheCpusArrays) {
  for (const int64_t keys : {0, 256, 70000}) {
    for (const DType dtype : {DType::Int8, DType::UInt16, DType::Int32, DType::UInt64}) {
      const Tensor ids = random_ids({3000}, -3, keys + 3, 19).to(dtype);
      const Plan expected(ids, keys, {Invalid::Drop});
      const Plan actual(ids.to(kGpu), keys, {Invalid::Drop});
      EXPECT_TRUE(same_bits(expected.order(), actual.order()));
      EXPECT_TRUE(same_bits(expected.offsets(), actual.offsets()));
      EXPECT_TRUE(same_bits(expected.counts(), actual.counts()));
    }
  }
}

TEST_F(GpuFold, CompactGroupsOfKeysPast32Bits) {
  for (const int64_t limit : {int64_t{50}, int64_t{1} << 40}) {
    for (const int64_t beyond : {int64_t{0}, limit}) {
      const Tensor ids = random_ids({600}, 0, limit + beyond, 20, true);
      const auto group = [&](Device on) {
        return backend_for(on).group({ids.to(on), {.limit = limit, .drop_above = true}},
                                     GroupLayout::Compact);
      };
      EXPECT_TRUE(agrees_with_cpu([&](Device on) { return group(on).keys; }));
      EXPECT_TRUE(agrees_with_cpu([&](Device on) { return group(on).offsets; }));
      EXPECT_TRUE(agrees_with_cpu([&](Device on) { return backend_for(on).locate(group(on)); }));
    }
  }
}

TEST_F(GpuFold, TheFirstBadIdIsNamed) {
  for (const int64_t size : {3000, 70000}) {
    const Tensor ids = random_ids({size / 100, 100}, 0, 10, 21);
    for (int64_t i = 1234; i < size; i += 7) ids.data<int64_t>()[i] = -i;
    const Tensor x = random_values(ids.shape(), DType::Float32, 22);
    const Tensor before = random_values({10}, DType::Float32, 23);
    const Tensor out = before.to(kGpu);
    EXPECT_TRUE(rejects_like_cpu([&](Device on) {
      segment_reduce(x.to(on), ids.to(on), 10, Reduce::Sum, {.out = out.to(on)});
    }));
    EXPECT_TRUE(rejects_like_cpu([&](Device on) { segment_reduce(x.to(on), ids.to(on)); }));
    EXPECT_TRUE(same_bits(before, out));
  }
}

TEST_F(GpuFold, DotProductsOfEveryLength) {
  const Tensor ids = random_ids({37}, -1, 20, 24);
  for (const DType dtype : {DType::BFloat16, DType::Float64, DType::Complex64}) {
    for (const auto& [outer, depth] : {std::pair{1, 0}, {1, 1}, {1, 7}, {2, 8}, {1, 32}, {3, 45}}) {
      const Tensor a = random_values({outer, 20, 3 * depth}, dtype, 25);
      const Tensor b = random_values({outer, 37, 3 * depth}, dtype, 26);
      const DType accumulator = accumulator_for(dtype, dtype, Combine::Sum);
      EXPECT_TRUE(agrees_with_cpu([&](Device on) {
        Tensor out = Tensor::empty({37, 3}, accumulator, on);
        const Ids a_ids = {ids.to(on), {.limit = 20, .drop_below = true, .drop_above = true}};
        backend_for(on).dot({accumulator, a.to(on), b.to(on), a_ids, {}, out});
        return out;
      }));
    }
  }
}

TEST_F(GpuFold, SampledDots) {
  const Tensor a_rows = random_ids({50}, -1, 21, 1);
  const Tensor b_rows = random_ids({50}, -1, 10, 2);
  for (const DType dtype : computed_types()) {
    const Tensor a = random_values({20, 2, 37}, dtype, 3);
    const Tensor b = random_values({9, 2, 37}, dtype, 4);
    const auto compute = [&](Device on, Invalid invalid) {
      return sampled_dot(a.to(on), b.to(on), a_rows.to(on), b_rows.to(on), {invalid});
    };
    EXPECT_TRUE(agrees_with_cpu([&](Device on) { return compute(on, Invalid::Drop); }));
    EXPECT_TRUE(rejects_like_cpu([&](Device on) { compute(on, Invalid::Raise); }));
  }
}

TEST_F(GpuFold, APlanMovesWithItsRows) {
  const Tensor x = random_values({9, 3, 4}, DType::Float32, 1);
  const Tensor weights = random_values({600, 1, 4}, DType::Float32, 2);
  const Plan plan(random_ids({600}, -1, 3, 3), 2,
                  {.invalid = Invalid::Drop, .rows = random_ids({600}, -1, 9, 4)});
  EXPECT_TRUE(agrees_with_cpu([&](Device on) {
    return segment_reduce(x.to(on), plan.to(on), {}, Reduce::Mean, {.weights = weights.to(on)});
  }));
  EXPECT_TRUE(same_bits(plan.order(), plan.to(kGpu).to(Device{}).order()));
}

}  // namespace
}  // namespace keyfold
