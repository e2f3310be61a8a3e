#include <gtest/gtest.h>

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

TEST(Tensor, RefusesWhatCannotBeAllocated) {
  EXPECT_THROW(Tensor::empty({int64_t{1} << 45}, DType::Float32), MemoryError);
  EXPECT_THROW(Tensor::empty({int64_t{1} << 40, int64_t{1} << 40}, DType::Bool), MemoryError);
  EXPECT_THROW(Tensor::empty({-3}, DType::Bool), ValueError);
}

}  // namespace
}  // namespace keyfold
