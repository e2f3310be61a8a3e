// Scatters, gathers and counts give the CPU's results and errors.
#include "keyfold/scatter.h"

#include "core/arrays/dtypes.h"
#include "gpu.h"
#include "keyfold/count.h"

namespace keyfold {
namespace {

using GpuScatter = GpuTest;
using GpuCount = GpuTest;

TEST_F(GpuScatter, EveryTypeAndReduction) {
  const Tensor indices = random_ids({700, 1}, -12, 12, 1, true);
  for (const DType dtype : computed_types()) {
    for (const int64_t width : {3, 16}) {
      const Tensor data = random_values({10, width}, dtype, 2);
      const Tensor updates = random_values({700, width}, dtype, 3);
      for (const Reduce reduce : {Reduce::None, Reduce::Sum, Reduce::Prod, Reduce::Max}) {
        if (is_complex(dtype) && reduce == Reduce::Max) continue;
        EXPECT_TRUE(agrees_with_cpu([&](Device on) {
          return scatter_nd(data.to(on), indices.to(on), updates.to(on), reduce, {Invalid::Drop});
        })) << name(dtype)
            << ' ' << name(reduce);
      }
      EXPECT_TRUE(agrees_with_cpu([&](Device on) {
        return gather_nd(data.to(on), indices.to(on), {.invalid = Invalid::Drop});
      })) << name(dtype);
    }
  }
}

// The start belongs to a hot key's first block only.
TEST_F(GpuScatter, HotKeysInSmallAndLargeData) {
  for (const int64_t side : {4, 300}) {
    const Tensor data = random_values({side, side}, DType::Float32, 4);
    const Tensor indices = random_ids({2000, 2}, 0, side, 5, true).to(DType::Int32);
    const Tensor updates = random_values({2000}, DType::Float32, 6);
    for (const Reduce reduce : {Reduce::None, Reduce::Sum}) {
      const Tensor expected = scatter_nd(data, indices, updates, reduce);
      const Tensor moved = data.to(kGpu);
      EXPECT_TRUE(
          same_bits(expected, scatter_nd(moved, indices.to(kGpu), updates.to(kGpu), reduce)));
      scatter_nd(moved, indices.to(kGpu), updates.to(kGpu), reduce, {.out = moved});
      EXPECT_TRUE(same_bits(expected, moved));
    }
  }
}

TEST_F(GpuScatter, AFewPlacesOfATransposedAndReversedArray) {
  const Tensor memory = random_values({40, 30, 20}, DType::Float32, 10);
  const auto turned = [](const Tensor& all) {
    return all.view({20, 30, 40}, {4, -80, 2400}, 2320);
  };
  for (const int64_t length : {1, 2, 3}) {
    const Tensor indices = random_ids({3, length}, -2, 2, 11);
    const Tensor updates = gather_nd(turned(memory).contiguous(), indices);
    EXPECT_TRUE(same_bits(updates, gather_nd(turned(memory.to(kGpu)), indices.to(kGpu))));
    for (const Reduce reduce : {Reduce::None, Reduce::Sum}) {
      const Tensor data = turned(memory.to(kGpu));
      const Tensor values = random_values(updates.shape(), DType::Float32, 12);
      scatter_nd(data, indices.to(kGpu), values.to(kGpu), reduce, {.out = data});
      EXPECT_TRUE(same_bits(scatter_nd(turned(memory), indices, values, reduce), data));
    }
  }
}

TEST_F(GpuScatter, ElementsAlongEachAxis) {
  const Tensor data = random_values({5, 6, 7}, DType::Float64, 7);
  const Tensor indices = random_ids({4, 6, 3}, -5, 5, 8);
  const Tensor updates = random_values({4, 6, 3}, DType::Float64, 9);
  for (int64_t axis = 0; axis < 3; ++axis) {
    for (const Reduce reduce : {Reduce::None, Reduce::Sum, Reduce::Min}) {
      EXPECT_TRUE(agrees_with_cpu([&](Device on) {
        return scatter_elements(data.to(on), indices.to(on), updates.to(on), reduce, {axis});
      }));
    }
    EXPECT_TRUE(agrees_with_cpu(
        [&](Device on) { return gather_elements(data.to(on), indices.to(on), {axis}); }));
  }
}

TEST_F(GpuScatter, TheFirstBadIndexIsNamed) {
  for (const int64_t length : {1, 2}) {
    for (const int64_t width : {0, 2}) {
      const Tensor data = random_values({9, 4, width}, DType::Int16, 10);
      const Tensor indices = random_ids({500, length}, -4, 11, 11);
      const Shape shape = Shape{500}.append(data.shape().slice(static_cast<int>(length), 3));
      const Tensor updates = random_values(shape, DType::Int16, 12);
      const Tensor moved = data.to(kGpu);
      for (const Reduce reduce : {Reduce::None, Reduce::Sum}) {
        EXPECT_TRUE(rejects_like_cpu([&](Device on) {
          const Tensor target = moved.to(on);
          scatter_nd(target, indices.to(on), updates.to(on), reduce, {.out = target});
        }));
      }
      EXPECT_TRUE(rejects_like_cpu([&](Device on) { gather_nd(data.to(on), indices.to(on)); }));
      EXPECT_TRUE(same_bits(data, moved));
    }
  }
}

// In one block, in several, in slices of shared memory, and past those.
TEST_F(GpuCount, AnyNumberOfBins) {
  for (const int64_t size : {0, 5000, 140000}) {
    for (const int64_t bins : {0, 1, 256, 20000, 50001, 400000}) {
      const Tensor x = random_ids({size}, -9, bins + 9, size + bins, bins % 2 == 0);
      const DType dtype = bins % 3 == 0 ? DType::Int64 : DType::Int32;
      EXPECT_TRUE(agrees_with_cpu([&](Device on) {
        return int_bincount(x.to(on), -7, bins - 7, dtype);
      })) << size
          << " ids in " << bins << " bins";
    }
  }
}

TEST_F(GpuCount, EveryIntegerType) {
  for (const DType dtype : computed_types()) {
    if (!is_integer(dtype)) continue;
    const Tensor x = random_ids({3, 700}, -200, 200, 13).to(dtype);
    const Tensor natural = random_ids({3, 700}, 0, 100, 14).to(dtype);
    EXPECT_TRUE(agrees_with_cpu([&](Device on) { return int_bincount(x.to(on), -130, 130); }));
    EXPECT_TRUE(agrees_with_cpu([&](Device on) { return bincount(natural.to(on), {}, 0, {1}); }));
    EXPECT_TRUE(rejects_like_cpu(
        [&](Device on) { int_bincount(x.to(on), -100, 100, {}, {Invalid::Raise}); }));
  }
}

}  // namespace
}  // namespace keyfold
