// The folds that need no sort: those whose order is free, and those of sorted ids.
#include <algorithm>
#include <cmath>
#include <limits>

#include "gpu.h"
#include "keyfold/scatter.h"
#include "keyfold/segment.h"
#include "ops/call.h"

namespace keyfold {
namespace {

using GpuUnsorted = GpuTest;

constexpr int64_t kManyIds = 70000;  // Too many to be grouped in one launch.

Tensor sorted_ids(int64_t size, int64_t keys, uint64_t seed) {
  Tensor ids = random_ids({size}, 0, keys, seed, true);
  std::sort(ids.data<int64_t>(), ids.data<int64_t>() + size);
  return ids;
}

TEST_F(GpuUnsorted, AKeyThatOccursIsNeverFilled) {
  const Tensor ids = Tensor::of<int64_t>({0, 0, 2, 3, 5});
  constexpr int32_t kLeast = std::numeric_limits<int32_t>::min();
  constexpr int32_t kMost = std::numeric_limits<int32_t>::max();
  const Tensor x = Tensor::of<int32_t>({4, -4, kLeast, kMost, 0});
  for (const DType dtype : {DType::Int32, DType::Int64, DType::UInt64, DType::Bool}) {
    for (const Reduce reduce : {Reduce::Sum, Reduce::Min, Reduce::Max}) {
      EXPECT_TRUE(reduces_alike(x.to(dtype), ids, 7, reduce, {.fill = int64_t{1}}));
      EXPECT_TRUE(reduces_alike(x.to(dtype), ids, 7, reduce));
    }
  }
}

TEST_F(GpuUnsorted, ExtremesOfZerosInfinitiesAndNan) {
  const std::vector<double> special = {0.0, -0.0, INFINITY, -INFINITY, NAN, -NAN, 1e-45, -1e-45, 1};
  std::vector<double> pairs;
  std::vector<int64_t> ids;
  for (const double first : special) {
    for (const double second : special) {
      ids.insert(ids.end(), 2, std::ssize(pairs));
      pairs.insert(pairs.end(), {first, second});
    }
  }
  for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float32, DType::Float64}) {
    for (const Reduce reduce : {Reduce::Min, Reduce::Max}) {
      EXPECT_TRUE(
          reduces_alike(Tensor::of(pairs).to(dtype), Tensor::of(ids), {}, reduce, {.fill = 7.0}));
    }
  }
}

TEST_F(GpuUnsorted, MoreCellsThanABlockHolds) {
  const Tensor ids = random_ids({9000}, -1, 5001, 1, true);
  const Tensor rows = random_ids({9000}, -1, 41, 2);
  for (const DType dtype : {DType::Int16, DType::Int64, DType::Float32}) {
    for (const Reduce reduce : {Reduce::Sum, Reduce::Min}) {
      const SegmentOptions options = {.axis = 1, .fill = int64_t{3}, .invalid = Invalid::Drop};
      SegmentOptions gathering = options;
      gathering.rows = rows;
      EXPECT_TRUE(reduces_alike(random_values({2, 9000, 3}, dtype, 3), ids, 5000, reduce, options));
      EXPECT_TRUE(reduces_alike(random_values({1, 40}, dtype, 4), ids, 5000, reduce, gathering));
    }
  }
}

TEST_F(GpuUnsorted, SortedIdsOfAnyType) {
  const Tensor x = random_values({kManyIds, 2}, DType::Float32, 5);
  for (const int64_t keys : {100, 400000}) {
    for (const DType dtype : {DType::Int32, DType::UInt64}) {
      const Tensor ids = sorted_ids(kManyIds, keys, 6).to(dtype);
      EXPECT_TRUE(reduces_alike(x, ids, {}, Reduce::Sum));
      for (int call = 0; call < 2; ++call) {
        EXPECT_TRUE(reduces_alike(x, ids, keys, Reduce::Mean));
        EXPECT_TRUE(reduces_alike(x, ids, keys, Reduce::ArgMax));
      }
      EXPECT_TRUE(agrees_with_cpu([&](Device on) { return Plan(ids.to(on), keys).order(); }));
      EXPECT_TRUE(agrees_with_cpu(
          [&](Device on) { return segment_softmax(x.to(on), Plan(ids.to(on), keys)); }));
    }
  }
}

// Each case has its own number of keys, and so its own run of sorted calls before it.
TEST_F(GpuUnsorted, IdsThatOnlySeemedSorted) {
  const Tensor updates = random_values({kManyIds}, DType::Float32, 7);
  int64_t keys = 500;
  for (const int64_t position : {int64_t{0}, int64_t{40001}, kManyIds - 1}) {
    for (const int64_t id : {-1, 250, 9999}) {
      const Tensor data = random_values({++keys}, DType::Float32, 8);
      const Tensor ids = sorted_ids(kManyIds, keys, 9);
      Tensor last;
      const auto add_in_place = [&](Device on) {
        last = clone(data.to(on));
        return scatter_elements(last, ids.to(on), updates.to(on), Reduce::Sum, {.out = last});
      };
      add_in_place(kGpu);
      ids.data<int64_t>()[position] = id;
      if (id < keys) {
        EXPECT_TRUE(agrees_with_cpu(add_in_place));
      } else {
        EXPECT_TRUE(rejects_like_cpu(add_in_place));
        EXPECT_TRUE(same_bits(data, last));
      }
    }
  }
}

TEST_F(GpuUnsorted, ABadIdLeavesOutAsItWas) {
  const Tensor ids = random_ids({300}, 0, 40, 10);
  const Tensor bad = clone(ids);
  bad.data<int64_t>()[123] = 1 << 30;
  const Tensor x = random_values({300, 2}, DType::Float32, 11);
  for (const int64_t keys : {40, 13000}) {
    const Tensor before = random_values({keys, 2}, DType::Float32, 12);
    const Tensor out = before.to(kGpu);
    for (const Reduce reduce : {Reduce::Sum, Reduce::Max, Reduce::None}) {
      for (const bool in_place : {false, true}) {
        EXPECT_TRUE(rejects_like_cpu([&](Device on) {
          const Tensor target = out.to(on);
          scatter_nd(in_place ? target : random_values(before.shape(), x.dtype(), 13).to(on),
                     bad.reshape({300, 1}).to(on), x.to(on), reduce, {.out = target});
        }));
      }
      if (reduce == Reduce::None) continue;
      for (const auto& pair : {std::pair(ids, bad), {bad, ids}, {bad, bad}}) {
        EXPECT_TRUE(rejects_like_cpu([&](Device on) {
          segment_reduce(x.to(on), pair.first.to(on), keys, reduce,
                         {.rows = pair.second.to(on), .out = out.to(on)});
        }));
      }
    }
    EXPECT_TRUE(same_bits(before, out));
  }
}

TEST_F(GpuUnsorted, ABadRowIsHarmlessWhereAPlanDropsTheId) {
  EXPECT_TRUE(agrees_with_cpu([](Device on) {
    const Plan plan(Tensor::of<int64_t>({1, -1, 0}).to(on), 2, {Invalid::Drop});
    return segment_reduce(Tensor::of<float>({3, 4}).to(on), plan, {}, Reduce::Sum,
                          {.rows = Tensor::of<int64_t>({0, 1 << 30, 1}).to(on)});
  }));
}

}  // namespace
}  // namespace keyfold
