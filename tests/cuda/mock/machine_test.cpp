// Drivers and GPUs that a build cannot use.
#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>

#include "cuda/runtime/device.h"
#include "keyfold/keyfold.h"
#include "runtime.h"

namespace keyfold {
namespace {

[[noreturn]] void print_refusal(const mock::Machine& machine) {
  mock::machine = machine;
  try {
    Tensor::empty({1}, DType::Float32, {DeviceKind::Cuda, 0});
  } catch (const Error& error) {
    std::cerr << error.what();
  }
  std::_Exit(0);
}

void expect_refusal(const mock::Machine& machine, const char* message) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // It starts a new process.
  EXPECT_EXIT(print_refusal(machine), testing::ExitedWithCode(0), message);
}

TEST(Machine, AMissingDriverIsNamed) {
  expect_refusal({.driver = 0}, "no NVIDIA driver was found");
}

TEST(Machine, AnOldDriverIsNamed) {
  expect_refusal({.driver = 11080}, "driver runs CUDA 11.8 at most, but keyfold was built with 1");
}

TEST(Machine, AnArchitectureWithoutCodeIsNamed) {
  expect_refusal({.capability = 61}, "Mock GPU is sm_61, but this build has code only for sm_");
}

TEST(Machine, AGpuWithoutPoolsIsNamed) {
  expect_refusal({.has_pools = false}, "cuda:0 has no memory pools");
}

TEST(Machine, MachineCodeServesItsFamilyAndPtxAllLaterOnes) {
  EXPECT_TRUE(cuda::serves({"sm_80"}, 89));
  EXPECT_FALSE(cuda::serves({"sm_86"}, 80));
  EXPECT_FALSE(cuda::serves({"sm_80", "sm_100"}, 90));
  EXPECT_TRUE(cuda::serves({"sm_75", "compute_80"}, 120));
  EXPECT_FALSE(cuda::serves({"sm_80", "compute_80"}, 75));
  EXPECT_TRUE(cuda::serves({"native"}, 75));
}

}  // namespace
}  // namespace keyfold
