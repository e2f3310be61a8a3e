// Index arithmetic past 32 bits, checked without the memory or the time that such sizes take.
#include <sys/mman.h>

#include <random>

#include "cuda/fold/tree.h"
#include "gpu.h"
#include "keyfold/scatter.h"
#include "keyfold/segment.h"

namespace keyfold {
namespace {

using cuda::Span;
using cuda::TreeLevel;

/// Checks that a long group's first, second and last blocks are found at consecutive slots.
void expect_blocks(const TreeLevel& level, int64_t group) {
  const Span whole = level.whole(group);
  const Span sums = level.above().whole(group);
  const int64_t blocks = ceil_div(whole.end - whole.begin, kBlock);
  ASSERT_EQ(sums.end - sums.begin, blocks);
  ASSERT_LE(sums.end, level.slots());
  for (const int64_t block : {int64_t{0}, int64_t{1}, blocks - 1}) {
    const Span span = level.block_for(sums.begin + block);
    EXPECT_EQ(span.group, group);
    EXPECT_EQ(span.begin, whole.begin + block * kBlock);
    EXPECT_EQ(span.end, std::min(span.begin + kBlock, whole.end));
  }
  EXPECT_NE(level.block_for(sums.end).group, group);
}

TEST(LargeSizes, EveryBlockHasASlotOfItsOwnAtEveryLevel) {
  std::mt19937_64 random(1);
  std::vector<int64_t> offsets = {0};
  for (int group = 0; group < 2000; ++group) {
    const int64_t length = (int64_t{1} << random() % 42) + static_cast<int64_t>(random() % 3) - 1;
    offsets.push_back(offsets.back() + length);
  }
  const Groups groups = {offsets.back(), Tensor::of(offsets)};
  for (int64_t group = 0; group < groups.count(); ++group) {
    TreeLevel level = TreeLevel::of(groups);
    for (; level.if_short(group).group != group; level = level.above()) {
      ASSERT_NO_FATAL_FAILURE(expect_blocks(level, group));
    }
  }
}

// The simulated GPU reads the host's memory, so untouched pages cost nothing.
TEST(LargeSizes, RowsFarFromTheStart) {
  constexpr int64_t kRows = (int64_t{1} << 32) + 100;
  constexpr size_t kBytes = kRows * sizeof(float);
  void* const memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  const Tensor data = Tensor::borrow(memory, {kRows}, DType::Float32, {.device = kGpu});
  const Tensor rows = Tensor::of<int64_t>({kRows - 1, 99, (1LL << 31) + 1, kRows - 1}).to(kGpu);
  const Tensor tuples = rows.reshape({4, 1});
  const Tensor updates = Tensor::of<float>({1, 2, 4, 8}).to(kGpu);
  scatter_nd(data, tuples, updates, Reduce::None, {.out = data});
  scatter_nd(data, tuples, updates, Reduce::Sum, {.out = data});
  EXPECT_EQ(gather_nd(data, tuples).to_vector<float>(), (std::vector<float>{17, 4, 8, 17}));
  const Tensor ids = Tensor::of<int8_t>({0, 1, 0, 1}).to(kGpu);
  EXPECT_EQ(segment_reduce(data, ids, 2, Reduce::Sum, {.rows = rows}).to_vector<float>(),
            (std::vector<float>{25, 21}));
  munmap(memory, kBytes);
}

}  // namespace
}  // namespace keyfold
