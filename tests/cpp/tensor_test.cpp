#include <gtest/gtest.h>

#include <utility>

#include "core/arrays/layout.h"
#include "keyfold/error.h"
#include "keyfold/tensor.h"

namespace keyfold {
namespace {

TEST(Tensor, CopiesATransposedViewInRowMajorOrder) {
  const Tensor matrix = Tensor::of<float>({1, 2, 3, 4, 5, 6}, Shape{2, 3});
  const Tensor transposed = matrix.view({3, 2}, {4, 12});
  EXPECT_FALSE(transposed.is_contiguous());
  EXPECT_EQ(transposed.to_vector<int>(), (std::vector<int>{1, 4, 2, 5, 3, 6}));
}

TEST(Tensor, ReshapesWithoutACopyWhereStridesAllow) {
  const Tensor sliced = narrow(Tensor::empty({4, 6, 8}, DType::Int8), 2, 0, 4);
  EXPECT_EQ(view_as(sliced, {2, 12, 1, 2, 2})->strides()[1], 8);
  EXPECT_FALSE(view_as(sliced, {4, 24}));
  EXPECT_THROW(sliced.reshape({5}), ValueError);
}

TEST(Tensor, ChecksAPointersTypeAgainstItsOwn) {
  std::vector<double> values = {1, 2, 3, 4};
  EXPECT_THROW(Tensor::borrow(values.data(), {4}, DType::Float32), TypeError);
  EXPECT_THROW(Tensor::borrow(std::as_const(values).data(), {4}, DType::Int64), TypeError);
  const Tensor pairs = Tensor::borrow(values.data(), {2}, DType::Complex128);
  EXPECT_EQ(pairs.data<const std::complex<double>>()[1], std::complex<double>(3, 4));
  EXPECT_THROW(pairs.data<float>(), TypeError);
  EXPECT_THROW(Tensor::of<int32_t>({-1}).data<uint32_t>(), TypeError);
  EXPECT_EQ(pairs.data<std::byte>(), pairs.data());

  struct Half {
    uint16_t bits;
  };
  const Tensor one = Tensor::of<float>({1}).to(DType::Float16);
  EXPECT_EQ(*one.data<uint16_t>(), 0x3c00);
  EXPECT_EQ(one.data<Half>(), one.data());
  EXPECT_THROW(pairs.data<Half>(), TypeError);
}

TEST(Tensor, BorrowsAVectorOrASpan) {
  std::vector<int16_t> values = {1, 2, 3, 4};
  const Tensor matrix = Tensor::borrow(values, Shape{2, 2});
  EXPECT_EQ(matrix.data<int16_t>(), values.data());
  EXPECT_TRUE(matrix.writable());
  EXPECT_FALSE(Tensor::borrow(std::as_const(values)).writable());
  EXPECT_EQ(Tensor::borrow(std::span(values).last<2>()).to_vector<int>(), (std::vector{3, 4}));
  EXPECT_THROW(Tensor::borrow(values, Shape{5}), ValueError);
}

TEST(Tensor, RefusesWhatCannotBeAllocated) {
  EXPECT_THROW(Tensor::empty({int64_t{1} << 45}, DType::Float32), MemoryError);
  EXPECT_THROW(Tensor::empty({int64_t{1} << 40, int64_t{1} << 40}, DType::Bool), MemoryError);
  EXPECT_THROW(Tensor::empty({-3}, DType::Bool), ValueError);
}

}  // namespace
}  // namespace keyfold
