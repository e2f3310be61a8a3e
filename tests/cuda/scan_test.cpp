#include "keyfold/scan.h"
#include "gpu.h"
#include "scan_bodies.h"

namespace keyfold {
namespace {

using GpuScan = GpuTest;
using Tensors = std::vector<Tensor>;

Tensors on_gpu(Tensors tensors) {
  for (Tensor& tensor : tensors) tensor = tensor.to(kGpu);
  return tensors;
}

void expect_agreement(const Program& body, const Tensors& states, const Tensors& inputs,
                      const ScanOptions& options = {}, const Tensors& captures = {}) {
  const ScanResult cpu = scan(body, states, inputs, options, captures);
  const ScanResult gpu = scan(body, on_gpu(states), on_gpu(inputs), options, on_gpu(captures));
  for (size_t index = 0; index < cpu.states.size(); ++index) {
    EXPECT_TRUE(same_bits(cpu.states[index], gpu.states[index])) << "state " << index;
  }
  for (size_t index = 0; index < cpu.outputs.size(); ++index) {
    EXPECT_TRUE(same_bits(cpu.outputs[index], gpu.outputs[index])) << "output " << index;
  }
}

Tensor floats(const Shape& shape, uint64_t seed) {
  return random_values(shape, DType::Float32, seed);
}

TEST_F(GpuScan, EveryOperationHasTheCpusBits) {
  for (const std::vector<DType>& dtypes : kTypeGroups) {
    Tensors inputs;
    for (const DType dtype : dtypes) {
      for (int side = 0; side < 2; ++side) {
        inputs.push_back(random_values({70, 5}, dtype, inputs.size()));
      }
    }
    expect_agreement(every_operation(dtypes), {}, inputs);
  }
}

TEST_F(GpuScan, RecurrenceAtAnyLengthAndDirection) {
  ProgramBuilder b;
  const auto h = b.state(DType::Float32);
  const auto decayed = b.apply(Op::Multiply, {b.apply(Op::Tanh, {b.input(DType::Float32)}), h});
  const auto next = b.apply(Op::Add, {decayed, b.input(DType::Float32)});
  const Program body = b.finish({next}, {next, h});
  for (const int64_t steps : {0, 1, 15, 16, 17, 100}) {
    expect_agreement(body, {floats({150}, 1)}, {floats({steps, 150}, 2), floats({150, steps}, 3)},
                     {{0, -1}, {true, false}, {1, 0}, {false, true}});
  }
}

TEST_F(GpuScan, BroadcastsViewsAndSwapsStates) {
  ProgramBuilder b;
  const auto count = b.state(DType::Int32);
  const auto first = b.state(DType::Float32);
  const auto second = b.state(DType::Float32);
  const auto fixed = b.state(DType::Float32);
  const auto column = b.apply(Op::ExpandDims, {b.input(DType::Float32)}, {-1});
  const auto row = b.apply(Op::Slice, {b.capture(DType::Float32)}, {0, 99, -99, -2});
  auto sum = b.cast(count, DType::Float32);
  for (const auto term : {first, column, row, fixed, b.constant(floats({5}, 9))}) {
    sum = b.apply(Op::Add, {sum, term});
  }
  const auto later = b.apply(Op::Add, {count, b.constant(3)});
  expect_agreement(b.finish({later, second, sum, fixed}, {second, count, row}),
                   {Tensor::of<int32_t>({7}, Shape{}), floats({2, 3, 5}, 1), floats({2, 3, 5}, 2),
                    floats({2, 1, 1}, 3)},
                   {floats({37, 3}, 4)}, {}, {floats({10}, 5)});
}

TEST_F(GpuScan, FoldsInThePromisedOrder) {
  ProgramBuilder b;
  const auto x = b.input(DType::Float32);
  const auto w = b.capture(DType::Float32);
  const Program body = b.finish({}, {b.apply(Op::Sum, {x}, {0}), b.apply(Op::MatMul, {x, w})});
  for (const int64_t length : {0, 1, 256, 257, 512, 70000}) {
    expect_agreement(body, {}, {floats({2, 2, length}, 1)}, {}, {floats({length, 3}, 2)});
  }
  const Program ends = b.finish({}, {b.apply(Op::Min, {x}, {0, 1}), b.apply(Op::Max, {w}, {1})});
  expect_agreement(ends, {}, {floats({2, 2, 300}, 1)}, {}, {floats({300, 3}, 2)});
}

TEST_F(GpuScan, GathersBeforeBetweenAndAfterRecurrences) {
  ProgramBuilder b;
  const auto total = b.state(DType::Float32);
  const auto h = b.state(DType::Float32);
  const auto weights = b.apply(Op::Transpose, {b.apply(Op::Tanh, {b.capture(DType::Float32)})});
  const auto next = b.apply(Op::Add, {h, b.apply(Op::MatMul, {b.input(DType::Float32), weights})});
  const auto later = b.apply(Op::Add, {total, b.apply(Op::Sum, {h}, {1, 0})});
  const auto zeros = b.apply(Op::Broadcast, {b.constant(0.0F)}, {2, 4});
  const auto joined = b.apply(Op::Concatenate, {later, zeros, next}, {0});
  const auto flat = b.apply(Op::Reshape, {b.apply(Op::Transpose, {joined})}, {-1});
  expect_agreement(b.finish({later, next}, {b.apply(Op::Slice, {flat}, {0, 99, -99, -2})}),
                   {floats({1, 4}, 1), floats({3, 4}, 2)}, {floats({19, 3, 5}, 3)},
                   {.input_reverse = true}, {floats({4, 5}, 4)});
}

TEST_F(GpuScan, RefusesARecurrenceThatIsNotElementwise) {
  ProgramBuilder b;
  const auto h = b.state(DType::Float32);
  const auto next = b.apply(Op::Add, {b.input(DType::Float32), b.apply(Op::Sum, {h}, {0})});
  const Program body = b.finish({next}, {b.apply(Op::Max, {h}, {0})});
  try {
    scan(body, on_gpu({floats({3}, 2)}), on_gpu({floats({2, 3}, 1)}));
    ADD_FAILURE();
  } catch (const TypeError& error) {
    EXPECT_TRUE(std::string(error.what()).starts_with("scan: cannot compile sum for a GPU"));
  }
}

TEST_F(GpuScan, TakesAnyCallable) {
  const Tensor x = floats({4, 3}, 1);
  const ScanBody delay = [](const Tensors& values) { return Tensors{values[1], values[0]}; };
  EXPECT_TRUE(agrees_with_cpu([&](Device on) {
    return scan(delay, {floats({4}, 2).to(on)}, {x.to(on)}, {.input_axes = 1}).outputs[0];
  }));
}

}  // namespace
}  // namespace keyfold
