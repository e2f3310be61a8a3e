#include "keyfold/sparse.h"

#include <gtest/gtest.h>

#include "keyfold/error.h"

namespace keyfold {
namespace {

using Numbers = std::vector<int64_t>;

Numbers numbers(const Tensor& tensor) { return tensor.to_vector<int64_t>(); }

COO example() {
  return {Tensor::of<int16_t>({2, 0, 2, 2, 1, 2, 0, 1}, Shape{2, 4}),
          Tensor::of<float>({1, 2, 4, 8}),
          {3, 3}};
}

TEST(Sparse, Coalesces) {
  EXPECT_EQ(numbers(example().coalesce().indices()), (Numbers{0, 2, 2, 2, 0, 1}));
  EXPECT_EQ(numbers(example().coalesce().values()), (Numbers{2, 4, 9}));
  EXPECT_EQ(numbers(example().coalesce(Reduce::Min).values()), (Numbers{2, 4, 1}));
  EXPECT_EQ(numbers(example().coalesce(Reduce::None).values()), (Numbers{2, 4, 8}));
}

TEST(Sparse, Converts) {
  const Numbers dense = {0, 0, 2, 0, 0, 0, 4, 9, 0};
  const CSR csr = example().to_csr();
  EXPECT_EQ(numbers(csr.crows()), (Numbers{0, 1, 1, 3}));
  EXPECT_EQ(numbers(csr.cols()), (Numbers{2, 0, 1}));
  EXPECT_EQ(numbers(csr.to_dense()), dense);
  const SelectedRows rows = csr.to_selected_rows();
  EXPECT_EQ(numbers(rows.rows()), (Numbers{0, 2}));
  EXPECT_EQ(numbers(rows.to_dense(-1.0)), (Numbers{0, 0, 2, -1, -1, -1, 4, 9, 0}));
  EXPECT_EQ(numbers(rows.to_csr().to_dense()), dense);
  EXPECT_EQ(numbers(rows.to_coo().to_selected_rows().values()), numbers(rows.values()));
}

TEST(Sparse, CoalescesBeyondOneKey) {
  const int64_t far = int64_t{1} << 62;
  const COO coo(Tensor::of<int64_t>({far, 1, far, far, far, far}, Shape{2, 3}),
                Tensor::of<int>({1, 2, 4}), {far + 1, far + 1});
  EXPECT_EQ(numbers(coo.coalesce().indices()), (Numbers{1, far, far, far}));
  EXPECT_EQ(numbers(coo.coalesce().values()), (Numbers{2, 5}));
}

TEST(Sparse, ChecksItsParts) {
  const Tensor pair = Tensor::of<int>({0, 2});
  EXPECT_THROW(COO(pair.reshape({1, 2}), pair, {2}), IndexError);
  EXPECT_THROW(COO(pair.reshape({1, 2}), pair, {-1}), ValueError);
  EXPECT_THROW(COO(Tensor(), pair, {3}), ValueError);
  EXPECT_THROW(CSR(pair, pair, pair, {2, 3}), ValueError);
  EXPECT_THROW(SelectedRows(pair.to(DType::Float32), pair, 3), TypeError);
}

TEST(Sparse, ReducesATrillionSegments) {
  const int64_t height = 1'000'000'000'000;
  const SelectedRows result = sparse_segment_reduce(
      Tensor::of<float>({5, 1, 2}), Tensor::of<int64_t>({height - 1, 3, height - 1}), height);
  EXPECT_EQ(result.height(), height);
  EXPECT_EQ(numbers(result.rows()), (Numbers{3, height - 1}));
  EXPECT_EQ(numbers(result.values()), (Numbers{1, 7}));
}

}  // namespace
}  // namespace keyfold
