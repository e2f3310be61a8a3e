#include "keyfold/cumulative.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "keyfold/error.h"
#include "keyfold/runtime.h"

namespace keyfold {
namespace {

float fold(const std::vector<float>& values) {
  std::vector<float> blocks((values.size() + 255) / 256);
  for (size_t i = 0; i < values.size(); ++i) blocks[i / 256] += values[i];
  return blocks.size() == 1 ? blocks[0] : fold(blocks);
}

std::vector<float> random_floats(int64_t count) {
  std::mt19937 random(1);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 2003) / 7 - 100;
  return values;
}

TEST(Cumulative, WorkedValues) {
  const Tensor x = Tensor::of<float>({5, 1, 2});
  const Tensor segments = Tensor::of<int>({7, 7, 3});
  using Floats = std::vector<float>;
  EXPECT_EQ(cumsum(x, {.segments = segments}).to_vector<float>(), (Floats{5, 6, 2}));
  EXPECT_EQ(cumsum(x, {.exclusive = true, .segments = segments}).to_vector<float>(),
            (Floats{0, 5, 0}));
  EXPECT_EQ(cumulative(x, Reduce::Max, {.reverse = true}).to_vector<float>(), (Floats{5, 2, 2}));
  EXPECT_EQ(cumsum(x, {.decay = Tensor::of<double>({0.5})}).to_vector<float>(),
            (Floats{5, 3.5, 3.75}));
}

TEST(Cumulative, EachPrefixIsItsFold) {
  const int threads = get_num_threads();
  set_num_threads(3);
  for (const auto& [length, width] : {std::pair{140001, 1}, {66000, 3}, {4000, 37}, {7, 20000}}) {
    const std::vector<float> values = random_floats(length * width);
    const std::vector<float> sums =
        cumsum(Tensor::of(values, Shape{length, width})).to_vector<float>();
    std::vector<float> column;
    for (int row = 0; row < length; ++row) {
      column.push_back(values[(row + 1) * width - 1]);
      if (row % 9973 != 300 && row != length - 1) continue;
      EXPECT_EQ(sums[(row + 1) * width - 1], fold(column)) << length << " at " << row;
    }
  }
  set_num_threads(threads);
}

// Under the sanitizers, this takes every way of staging a tile to the edges of its arrays.
TEST(Cumulative, LayoutAndThreadsChangeNothing) {
  const int threads = get_num_threads();
  for (const DType dtype : {DType::Float16, DType::Float32, DType::Complex128}) {
    for (const auto& [length, width] : {std::pair{35001, 2}, {1301, 53}, {5, 14001}}) {
      std::vector<int> ids(length);
      for (int i = 0; i < length; ++i) ids[i] = i < 40 ? i / 3 : -1;
      const Tensor down = Tensor::of(random_floats(length * width), Shape{length, width}).to(dtype);
      const Tensor along = down.view({width, length}, {down.strides()[1], down.strides()[0]});
      CumulativeOptions options = {.exclusive = true,
                                   .reverse = dtype != DType::Float32,
                                   .segments = Tensor::of(ids),
                                   .decay = Tensor::of<float>({0.999F})};
      set_num_threads(1);
      const auto expected = cumsum(down, options).to_vector<float>();
      set_num_threads(2);
      options.axis = 1;
      options.out = along.contiguous();
      const Tensor rows = cumsum(*options.out, options);
      const Tensor back = rows.view({length, width}, {rows.strides()[1], rows.strides()[0]});
      EXPECT_TRUE(back.to_vector<float>() == expected) << name(dtype) << " " << length;
    }
  }
  set_num_threads(threads);
}

TEST(Cumulative, ShapeRuleLearnsFromEveryArgument) {
  const Spec x = {Shape{kUnknown, kUnknown, kUnknown}, DType::Bool};
  EXPECT_EQ(infer::cumsum(x, {.axis = -3,
                              .segments = Spec{Shape{4}, DType::UInt8},
                              .decay = Spec{Shape{1, 6}, DType::Int32}}),
            (Spec{Shape{4, kUnknown, 6}, DType::Int64}));
  EXPECT_EQ(infer::cumulative({{}, DType::Int8}, Reduce::LogSumExp, {.axis = 9}),
            (Spec{{}, DType::Float64}));
  EXPECT_THROW(infer::cumsum(x, {.segments = Spec{Shape{4}, DType::Int64},
                                 .decay = Spec{Shape{5, 1, 1}, DType::Int64}}),
               ValueError);
  EXPECT_THROW(infer::cumsum({}, {.segments = Spec{Shape{4, 2}, DType::Int64}}), ValueError);
}

}  // namespace
}  // namespace keyfold
