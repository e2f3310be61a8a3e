#include "keyfold/scan.h"

#include <gtest/gtest.h>

#include <cstring>
#include <numeric>
#include <random>

#include "core/arrays/layout.h"
#include "core/scan/program.h"
#include "ops/scan/scan.h"

namespace keyfold {
namespace {

using Tensors = std::vector<Tensor>;
using Floats = std::vector<float>;
using Value = ProgramBuilder::Value;

Program running_sum() {
  ProgramBuilder b;
  const auto sum = b.apply(Op::Add, {b.state(DType::Float32), b.input(DType::Float32)});
  return b.finish({sum}, {sum});
}

/// Has a node of each role, and of each family of operations.
Program mixed_body() {
  ProgramBuilder b;
  const auto h = b.state(DType::Float32);
  const auto x = b.cast(b.input(DType::Int8), DType::Float32);
  const auto product =
      b.apply(Op::MatMul, {h, b.apply(Op::Transpose, {b.capture(DType::Float32)})});
  const auto joined = b.apply(Op::Concatenate, {product, b.apply(Op::Reshape, {x}, {2, -1})}, {1});
  const auto part = b.apply(Op::Slice, {joined}, {-1, 1, 99, 2});
  const auto next = b.apply(Op::Add, {part, b.constant(Tensor::of<float>({1, 2, 3}))});
  return b.finish({next}, {b.apply(Op::Sum, {next}, {0, 1})});
}

ScanResult run_mixed(const Program& body) {
  return scan(body, {Tensor::of<float>({1, 0, 0, 0, 1, 0}, Shape{2, 3})},
              {Tensor::of<int8_t>({1, 2, 3, 4, 5, 6}, Shape{1, 6})}, {},
              {Tensor::of<float>({1, 2, 3, 4, 5, 6, 7, 8, 9}, Shape{3, 3})});
}

TEST(Scan, AxesAndDirections) {
  const Tensors states = {Tensor::of<float>({0, 0})};
  const Tensors inputs = {Tensor::of<float>({1, 2, 4, 10, 20, 40}, Shape{2, 3})};
  const ScanBody plain = [](const Tensors& values) {
    const Floats s = values[0].to_vector<float>();
    const Floats x = values[1].to_vector<float>();
    return Tensors(2, Tensor::of<float>({s[0] + x[0], s[1] + x[1]}));
  };
  const ScanOptions options = {.input_axes = -1, .input_reverse = true, .output_axes = -1};
  for (const ScanResult& result :
       {scan(plain, states, inputs, options), scan(running_sum(), states, inputs, options)}) {
    EXPECT_EQ(result.states[0].to_vector<float>(), (Floats{7, 70}));
    EXPECT_EQ(result.outputs[0].to_vector<float>(), (Floats{4, 6, 7, 40, 60, 70}));
  }
}

TEST(Scan, ZeroSteps) {
  const ScanResult result =
      scan(running_sum(), {Tensor::of<float>({3, 4})}, {Tensor::empty({0, 2}, DType::Float32)});
  EXPECT_EQ(result.states[0].to_vector<float>(), (Floats{3, 4}));
  EXPECT_EQ(result.outputs[0].shape(), (Shape{0, 2}));
}

TEST(Scan, RuleMergesWhatIsKnown) {
  const auto specs = infer::scan(running_sum(), {{Shape{kUnknown}}}, {{Shape{kUnknown, 5}}});
  EXPECT_EQ(specs.states[0].shape, Shape{5});
  EXPECT_EQ(specs.outputs[0].shape, (Shape{kUnknown, 5}));
  EXPECT_THROW(infer::scan(running_sum(), {{Shape{4}}}, {{Shape{2, 5}}}), ValueError);
  EXPECT_THROW(infer::scan(running_sum(), {{Shape{4}, DType::Int8}}, {{}}), TypeError);
  EXPECT_THROW(infer::scan(running_sum(), {}, {{}}), ValueError);
}

TEST(Scan, WritesIntoTheCallersMemory) {
  const FusedScan fused(running_sum(), {Tensor::of<float>({0}, Shape{})},
                        {Tensor::of<float>({1, 2, 4})}, {}, {});
  ASSERT_EQ(fused.specs().outputs[0].shape, Shape{3});
  Floats memory(4);
  fused.run_into({{Tensor::borrow(&memory[3], {}, DType::Float32)},
                  {Tensor::borrow(memory.data(), {3}, DType::Float32)}});
  EXPECT_EQ(memory, (Floats{1, 3, 7, 7}));
}

TEST(Program, BuilderRefusesMistakes) {
  ProgramBuilder b;
  const auto x = b.state(DType::Int32);
  EXPECT_THROW(b.apply(Op::Exp, {x}), TypeError);
  EXPECT_THROW(b.apply(Op::Add, {x, b.constant(1.0)}), TypeError);
  EXPECT_THROW(b.apply(Op::Where, {x, x, x}), TypeError);
  EXPECT_THROW(b.apply(Op::Add, {x}), ValueError);
  EXPECT_THROW(b.apply(Op::Slice, {x}, {0}), ValueError);
  EXPECT_THROW(b.apply(Op::Negative, {static_cast<Value>(99)}), ValueError);
  EXPECT_THROW(b.input(DType::Float8E5M2), TypeError);
  EXPECT_THROW(b.finish({}, {}), ValueError);
  EXPECT_THROW(b.finish({b.constant(1.0)}, {}), TypeError);
}

TEST(Program, SurvivesStorage) {
  const std::string bytes = mixed_body().serialize();
  const Program loaded = Program::deserialize(bytes);
  EXPECT_EQ(loaded.serialize(), bytes);
  const ScanResult result = run_mixed(loaded);
  EXPECT_EQ(result.states[0].to_vector<float>(), (Floats{5, 3, 6, 6, 6, 9}));
  EXPECT_EQ(result.outputs[0].to_vector<float>(), (Floats{14, 21}));
}

/// The words of a program, with the checksum that they need.
std::string sealed(const std::vector<int64_t>& words) {
  std::string bytes = "KEYFOLDP";
  bytes.append(reinterpret_cast<const char*>(words.data()), words.size() * sizeof(int64_t));
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  return bytes.append(reinterpret_cast<const char*>(&hash), sizeof(hash));
}

TEST(Program, ReadsVersionOne) {
  std::vector<int64_t> words = {1, 3, 0, 11, 1, 11, 4, 11, 12, 2, 0, 1, 0, 1, 2, 1, 2};
  const ScanResult result = scan(Program::deserialize(sealed(words)),
                                 {Tensor::of<float>({1}, Shape{})}, {Tensor::of<float>({2, 4})});
  EXPECT_EQ(result.outputs[0].to_vector<float>(), (Floats{3, 7}));
  words[0] = 2;
  EXPECT_THROW(Program::deserialize(sealed(words)), ValueError);
}

TEST(Program, AnyDamageIsAnError) {
  const std::string bytes = mixed_body().serialize();
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] = static_cast<char>(damaged[at] ^ (1 << at % 8));
    EXPECT_THROW(Program::deserialize(damaged), ValueError);
    EXPECT_THROW(Program::deserialize(bytes.substr(0, at)), ValueError);
  }
}

// The sanitizers judge those that run.
TEST(Program, DamageUnderAGoodChecksumIsRefusedOrHarmless) {
  const std::string bytes = mixed_body().serialize();
  std::vector<int64_t> words(bytes.size() / sizeof(int64_t) - 2);
  memcpy(words.data(), bytes.data() + sizeof(int64_t), words.size() * sizeof(int64_t));
  std::vector<int64_t> numbers(kOpCount + 4);
  std::iota(numbers.begin(), numbers.end(), -3);
  numbers.insert(numbers.end(), {INT64_MIN, INT64_MAX, int64_t{1} << 32, int64_t{1} << 61});
  int ran = 0;
  int refused = 0;
  for (size_t at = 0; at < words.size(); ++at) {
    for (const int64_t number : numbers) {
      std::vector<int64_t> damaged = words;
      damaged[at] = number;
      try {
        run_mixed(Program::deserialize(sealed(damaged)));
        ++ran;
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(ran, 100);
  EXPECT_GT(refused, 1000);
}

/// A seeded body of any operations and attributes that the rules accept for these arguments.
Program random_body(std::mt19937_64& random, const Spec& slice) {
  ProgramBuilder b;
  std::vector<Value> pool = {b.state(slice.dtype), b.input(slice.dtype)};
  std::vector<PartialShape> shapes(2, slice.shape);
  Value next = pool[1];
  for (int attempt = 0; attempt < 60; ++attempt) {
    const auto op =
        static_cast<Op>(random() % 2 ? random() % kOpCount : kOpCount - 1 - random() % 12);
    const bool is_binary =
        (op >= Op::Add && op < Op::Where) || op == Op::MatMul || op == Op::Concatenate;
    std::vector<Value> operands;
    std::vector<PartialShape> operand_shapes;
    while (operands.size() < (is_binary ? 2U : 1U)) {
      const size_t chosen = pool.size() - 1 - random() % std::min<size_t>(pool.size(), 4);
      operands.push_back(pool[chosen]);
      operand_shapes.push_back(shapes[chosen]);
    }
    std::vector<int64_t> attributes(op == Op::Slice ? 4 : (op < Op::Sum ? 0 : random() % 3));
    for (int64_t& attribute : attributes) attribute = static_cast<int64_t>(random() % 6) - 2;
    try {
      result_dtype(op, std::vector(operands.size(), slice.dtype), attributes);
      const PartialShape shape = result_shape(op, operand_shapes, attributes);
      if (element_count(shape.value()) > 20000) continue;
      pool.push_back(b.cast(b.apply(op, operands, attributes), slice.dtype));
      shapes.push_back(shape);
      if (shape == slice.shape) next = pool.back();
    } catch (const Error&) {
      continue;
    }
  }
  return b.finish({next}, {pool.back(), pool[pool.size() / 2]});
}

// One step at a time, nothing is hoisted across steps, and the tiles differ.
TEST(Scan, RandomBodiesAgreeWithSingleSteps) {
  std::mt19937_64 random(1);
  const std::vector<Shape> shapes = {{}, {19}, {0, 3}, {5, 5}, {70, 3}, {2, 1500}, {9, 1, 40}};
  for (int round = 0; round < 105; ++round) {
    const Shape& shape = shapes[round % shapes.size()];
    const auto dtype = static_cast<DType>(round % (static_cast<int>(DType::Complex128) + 1));
    const Program body = random_body(random, {shape, dtype});
    Floats numbers(5 * element_count(shape));
    for (float& number : numbers) number = static_cast<float>(random() % 40) / 8;
    const Tensor x = Tensor::of(numbers, Shape{5}.append(shape)).to(dtype);
    Tensors states = {narrow(x, 0, 0, 1).reshape(shape)};
    const ScanResult whole = scan(body, states, {x});
    for (int64_t step = 0; step < 5; ++step) {
      const ScanResult single = scan(body, states, {narrow(x, 0, step, 1)});
      states = single.states;
      for (size_t index = 0; index < single.outputs.size(); ++index) {
        const auto a = single.outputs[index].to_vector<double>();
        const auto b = narrow(whole.outputs[index], 0, step, 1).to_vector<double>();
        const auto same = [](double p, double q) { return p == q || (p != p && q != q); };
        ASSERT_TRUE(std::equal(a.begin(), a.end(), b.begin(), b.end(), same)) << round;
      }
    }
  }
}

}  // namespace
}  // namespace keyfold
