#include <generated_kernels.h>

#include "cuda/scan/nvrtc.h"
#include "gpu.h"
#include "keyfold/scan.h"
#include "scan_bodies.h"

namespace keyfold {
namespace {

void smooth(float factor, const Shape& shape) {
  ProgramBuilder b;
  const auto decayed = b.apply(Op::Multiply, {b.constant(factor), b.state(DType::Float32)});
  const auto next = b.apply(Op::Add, {decayed, b.input(DType::Float32)});
  scan(b.finish({next}, {next}),
       {random_values(shape.slice(1, shape.size()), DType::Float32, 1).to(kGpu)},
       {random_values(shape, DType::Float32, 2).to(kGpu)});
}

TEST(ScanSource, IsTheSameForOtherNumbersAndSizes) {
  smooth(0.5F, {10, 20});
  const size_t compiled = simulator::generated_kernels().size();
  smooth(0.25F, {33, 4, 7});
  EXPECT_EQ(simulator::generated_kernels().size(), compiled);
}

TEST(ScanSource, CompilesWithNvrtc) {
  if (!cuda::has_nvrtc()) GTEST_SKIP() << "NVRTC is not installed";
  smooth(0.5F, {10, 20});
  for (const std::vector<DType>& dtypes : kTypeGroups) {
    std::vector<Tensor> inputs;
    for (const DType dtype : dtypes) {
      inputs.insert(inputs.end(), 2, random_values({70, 5}, dtype, 1).to(kGpu));
    }
    scan(every_operation(dtypes), {}, inputs);
  }
  for (const auto& [source, kernel] : simulator::generated_kernels()) {
    EXPECT_TRUE(cuda::compile_kernel(source, 80).starts_with("\177ELF"));
  }
  EXPECT_THROW(cuda::compile_kernel("not a program", 80), Error);
}

}  // namespace
}  // namespace keyfold
