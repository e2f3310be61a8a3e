// What operators ask of a GPU, at sizes that the simulator would take too long over.
#include <gtest/gtest.h>

#include <algorithm>

#include "keyfold/keyfold.h"
#include "runtime.h"

namespace keyfold {
namespace {

using mock::calls_of;
using mock::Kind;
using Calls = std::vector<mock::Call>;

constexpr int64_t kSize = 1 << 24;
constexpr int64_t kKeys = 1 << 20;

Tensor on_gpu(const Shape& shape, DType dtype = DType::Float32) {
  return Tensor::empty(shape, dtype, {DeviceKind::Cuda, 0});
}

int64_t count(const Calls& calls, Kind kind) {
  return std::ranges::count(calls, kind, &mock::Call::kind);
}

/// The place of the first kernel with that in its name, or the number of calls.
size_t place_of(const Calls& calls, const char* name) {
  const auto has_name = [&](const mock::Call& call) {
    return call.kernel.find(name) != std::string::npos;
  };
  return std::ranges::find_if(calls, has_name) - calls.begin();
}

bool launches(const Calls& calls, const char* name) { return place_of(calls, name) < calls.size(); }

class Launches : public testing::Test {
 protected:
  const Tensor ids = on_gpu({kSize}, DType::Int64);
  const Tensor rows = on_gpu({kSize}, DType::Int64);
  const Tensor scalars = on_gpu({kSize});
  const Tensor table = on_gpu({kKeys, 16});
};

TEST_F(Launches, AFloatSumSortsTheUsersOwnValues) {
  const Calls calls = calls_of([&] { segment_reduce(scalars, ids, kKeys); });
  EXPECT_TRUE(launches(calls, "RadixSort"));
  EXPECT_EQ(count(calls, Kind::Copy), 0);
}

TEST_F(Launches, FoldsWhoseOrderIsFreeDoNotSort) {
  for (const DType dtype :
       {DType::Int8, DType::Int32, DType::UInt64, DType::Float16, DType::Float64}) {
    for (const Shape& shape : {Shape{kSize}, Shape{kSize, 8}}) {
      const Tensor x = on_gpu(shape, dtype);
      for (const Reduce reduce : {Reduce::Sum, Reduce::Min, Reduce::Max}) {
        const bool is_ordered =
            reduce == Reduce::Sum && (dtype == DType::Float16 || dtype == DType::Float64);
        const Calls calls = calls_of([&] { segment_reduce(x, ids, kKeys, reduce); });
        EXPECT_EQ(launches(calls, "RadixSort"), is_ordered);
        EXPECT_EQ(count(calls, Kind::Launch) == 2, !is_ordered);
      }
    }
  }
}

TEST_F(Launches, ADefaultCallWaitsOnceAfterAllItsWork) {
  const Tensor messages = on_gpu({kSize, 16});
  const Tensor tuples = on_gpu({kSize, 2}, DType::Int64);
  const Tensor few_ids = on_gpu({1000}, DType::Int32);
  const Tensor few_values = on_gpu({1000, 16});
  const Plan plan(ids, kKeys, {Invalid::Drop});
  const std::vector<std::function<void()>> operators = {
      [&] { segment_reduce(scalars, ids, kKeys); },
      [&] { segment_reduce(few_values, few_ids, 100); },
      [&] { segment_reduce(messages, ids, kKeys, Reduce::Mean, {.out = table}); },
      [&] { segment_reduce(scalars, ids, kKeys, Reduce::Max); },
      [&] { segment_reduce(scalars, ids, kKeys, Reduce::ArgMax); },
      [&] { segment_reduce(table, ids, kKeys, Reduce::Sum, {.rows = rows, .weights = scalars}); },
      [&] { segment_reduce(table, plan, {}, Reduce::Sum, {.rows = rows}); },
      [&] { unsorted_segment_sum(messages, ids, kKeys); },
      [&] { segment_softmax(messages, ids, kKeys); },
      [&] { segment_var(scalars, ids, kKeys); },
      [&] { sampled_dot(table, table, ids, rows); },
      [&] { scatter_nd(table, tuples, scalars, Reduce::Sum); },
      [&] { scatter_nd(table, tuples, scalars, Reduce::None); },
      [&] { scatter_nd(table, tuples, scalars, Reduce::None, {.out = table}); },
      [&] { gather_nd(table, tuples); },
      [&] { int_bincount(ids, 0, kKeys, {}, {Invalid::Raise}); }};
  for (size_t index = 0; index < operators.size(); ++index) {
    const Calls calls = calls_of(operators[index]);
    EXPECT_EQ(count(calls, Kind::Wait), 1) << index;
    EXPECT_EQ(calls.back().kind, Kind::Wait) << index;
  }
}

TEST_F(Launches, TheWaitIsOnlyForTheCheck) {
  const Calls calls = calls_of([&] { segment_reduce(scalars, ids, kKeys); });
  const Calls from_sort(calls.begin() + static_cast<int>(place_of(calls, "RadixSort")),
                        calls.end());
  EXPECT_TRUE(launches(from_sort, "FoldKernel"));
  EXPECT_EQ(count(calls, Kind::Record), 1);
  EXPECT_EQ(count(from_sort, Kind::Record), 0);
}

TEST_F(Launches, APlanWithRowsNeitherWaitsNorSorts) {
  const Plan plan(ids, kKeys, {.invalid = Invalid::Drop, .rows = rows});
  const Calls calls = calls_of([&] {
    segment_reduce(table, plan, {}, Reduce::Sum, {.weights = scalars});
    segment_reduce(table, plan, {}, Reduce::Max);
    sampled_dot(table, table, plan, {});
  });
  EXPECT_TRUE(launches(calls, "FoldKernel"));
  EXPECT_FALSE(launches(calls, "RadixSort"));
  EXPECT_EQ(count(calls, Kind::Wait), 0);
}

TEST_F(Launches, APlannedSoftmaxDoesNotRebuildTheIds) {
  const Plan plan(ids, kKeys, {Invalid::Drop});
  const Calls calls = calls_of([&] { segment_softmax(scalars, plan); });
  const auto is_needed = [](const mock::Call& call) {
    return launches({call}, "FoldKernel") || launches({call}, "Normalise");
  };
  EXPECT_TRUE(launches(calls, "Normalise"));
  EXPECT_TRUE(std::ranges::all_of(calls, is_needed));
}

TEST_F(Launches, AContiguousCumsumTakesTheTypedKernel) {
  for (const DType dtype : {DType::Bool, DType::Int32, DType::BFloat16, DType::Float32}) {
    for (const Shape& shape : {Shape{kSize}, Shape{4096, 4095}}) {
      const Calls calls = calls_of([&] { cumsum(on_gpu(shape, dtype), {.axis = -1}); });
      EXPECT_TRUE(launches(calls, "SumRows"));
      EXPECT_FALSE(launches(calls, "ScanBlocks"));
    }
  }
}

}  // namespace
}  // namespace keyfold
