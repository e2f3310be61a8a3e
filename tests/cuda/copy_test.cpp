#include "gpu.h"
#include "ops/call.h"

namespace keyfold {
namespace {

using GpuCopy = GpuTest;

TEST_F(GpuCopy, ConvertsBetweenAllTypes) {
  for (const DType from : computed_types()) {
    const Tensor x = random_values({300}, from, 0);
    for (const DType to : computed_types()) {
      EXPECT_TRUE(agrees_with_cpu([&](Device on) { return x.to(on).to(to); }))
          << name(from) << " to " << name(to);
    }
  }
}

TEST_F(GpuCopy, ReadsAnyLayout) {
  const Tensor x = random_values({4096}, DType::Int32, 1);
  for (const Strides& strides : {Strides{4, 20, 160}, {256, -32, 4}, {0, 64, 8}, {333, 37, 4}}) {
    for (const int64_t offset : {1024, 1026}) {
      for (const DType dtype : {DType::Int32, DType::Float64}) {
        EXPECT_TRUE(agrees_with_cpu([&](Device on) {
          return x.to(on).view({5, 7, 8}, strides, offset).to(dtype);
        }));
      }
    }
  }
}

TEST_F(GpuCopy, FillsEveryWidth) {
  for (const DType dtype : {DType::Int8, DType::Float16, DType::Float64, DType::Complex128}) {
    for (const int64_t size : {0, 1, 33, 64}) {
      EXPECT_TRUE(agrees_with_cpu([&](Device on) {
        Tensor filled = Tensor::empty({size}, dtype, on);
        backend_for(on).fill(filled, to_element(int64_t{-3}, dtype, "fill"));
        return filled;
      }));
    }
  }
}

}  // namespace
}  // namespace keyfold
