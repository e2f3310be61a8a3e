// Launches, waits, captures and the life of memory, which only the simulator can watch.
#include <simulator.h>

#include <algorithm>

#include "core/runtime/allocator_scope.h"
#include "gpu.h"
#include "keyfold/count.h"
#include "keyfold/error.h"
#include "keyfold/scatter.h"
#include "keyfold/segment.h"
#include "ops/backends.h"
#include "ops/call.h"

namespace keyfold {
namespace {

using simulator::counters;

constexpr int64_t kKeys = 256;

/// What `work` adds to the simulator's counters.
simulator::Counters cost_of(const std::function<void()>& work) {
  const simulator::Counters before = counters();
  counters().peak_bytes = before.bytes_in_use;
  work();
  return {counters().launches - before.launches, counters().waits - before.waits,
          counters().bytes_in_use - before.bytes_in_use,
          counters().peak_bytes - before.bytes_in_use, counters().sorts - before.sorts};
}

void wait_for_stream() { mark_stream(0)(); }

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return stream;
}

Tensor sum(const Tensor& x, const SegmentIds& ids) {
  return segment_reduce(x, ids, kKeys, Reduce::Sum, {.invalid = Invalid::Drop});
}

class Streams : public testing::Test {
 protected:
  const Tensor host_ids = random_ids({2000}, -1, kKeys, 1, true);
  const Tensor host_x = random_values({2000, 4}, DType::Float32, 2);
  const Tensor ids = host_ids.to(kGpu);
  const Tensor x = host_x.to(kGpu);
  const Tensor expected = sum(host_x, host_ids);
};

TEST_F(Streams, SmallInputsTakeFewLaunchesAndNoWait) {
  const Tensor experts = random_ids({32768}, 0, kKeys, 3).to(kGpu);
  const int64_t waits = counters().waits;
  EXPECT_EQ(cost_of([&] { int_bincount(experts, 0, kKeys); }).launches, 1);
  EXPECT_EQ(cost_of([&] { Plan(experts, kKeys, {Invalid::Drop}).counts(); }).launches, 2);
  EXPECT_EQ(cost_of([&] { sum(x, ids); }).launches, 3);
  EXPECT_EQ(counters().waits, waits);
}

TEST_F(Streams, ScratchIsSmallAndReturned) {
  constexpr int64_t kSize = 100000;
  const Tensor values = random_values({kSize, 4}, DType::Float32, 4).to(kGpu);
  const Tensor many = random_ids({kSize}, 0, kKeys, 5, true).to(kGpu);
  const simulator::Counters cost = cost_of([&] { sum(values, many); });
  EXPECT_LE(cost.peak_bytes, 17 * kSize);
  EXPECT_EQ(cost.bytes_in_use, 0);
  EXPECT_EQ(cost.waits, 0);
}

TEST_F(Streams, SortedIdsAreNotSortedAgain) {
  constexpr int64_t kSize = 70000;
  constexpr int64_t kOwnKeys = 777;  // No other test's calls are remembered with these.
  const Tensor shuffled = random_ids({kSize}, 0, kOwnKeys, 8);
  const Tensor ascending = clone(shuffled);
  std::sort(ascending.data<int64_t>(), ascending.data<int64_t>() + kSize);
  const Tensor sorted = ascending.to(kGpu);
  const Tensor unsorted = shuffled.to(kGpu);
  const Tensor values = random_values({kSize}, DType::Float32, 9).to(kGpu);
  const auto cost_with = [&](const Tensor& given, std::optional<int64_t> keys) {
    return cost_of([&] { segment_reduce(values, given, keys); });
  };
  EXPECT_EQ(cost_with(sorted, {}).sorts, 0);
  EXPECT_EQ(cost_with(unsorted, {}).sorts, 1);
  EXPECT_EQ(cost_with(unsorted, {}).waits, 1);
  EXPECT_EQ(cost_of([&] { Plan(sorted, kOwnKeys); }).sorts, 0);

  EXPECT_EQ(cost_with(sorted, kOwnKeys).sorts, 1);
  const simulator::Counters again = cost_with(sorted, kOwnKeys);
  EXPECT_EQ(again.sorts, 0);
  EXPECT_EQ(again.waits, 1);
  // Ids that take turns cost one wrong guess, and not one for each turn.
  EXPECT_EQ(cost_with(unsorted, kOwnKeys).waits, 2);
  EXPECT_EQ(cost_with(sorted, kOwnKeys).sorts, 1);
  EXPECT_EQ(cost_with(unsorted, kOwnKeys).waits, 1);
}

TEST_F(Streams, APlanOfShortGroupsFoldsInOneLaunch) {
  const Tensor many = random_ids({70000}, 0, 9000, 10).to(kGpu);
  const Tensor values = random_values({70000}, DType::Float32, 11).to(kGpu);
  for (const Plan& plan : {Plan(many, 9000), Plan::from_offsets(Plan(many, 9000).offsets())}) {
    EXPECT_EQ(cost_of([&] { segment_reduce(values, plan); }).launches, 1);
  }
}

TEST_F(Streams, AnotherProgramsAllocatorServesAllButAPlan) {
  constexpr int64_t kHeapBytes = 1 << 20;
  const Tensor heap = Tensor::empty({kHeapBytes}, DType::UInt8, kGpu);
  int64_t used = 0;
  const AllocatorScope scope([&](int /*gpu*/, int64_t bytes) {
    std::byte* const memory = heap.data<std::byte>() + used;
    used += ceil_div(bytes, 256) * 256;
    return std::shared_ptr<void>(std::make_shared<int>(), used <= kHeapBytes ? memory : nullptr);
  });
  EXPECT_EQ(cost_of([&] { EXPECT_TRUE(same_bits(expected, sum(x, ids))); }).peak_bytes, 0);
  const int64_t before_plan = used;
  const Plan plan(ids, kKeys, {Invalid::Drop});
  EXPECT_EQ(used, before_plan);
  EXPECT_THROW(Tensor::empty({kHeapBytes}, DType::UInt8, kGpu), MemoryError);
}

TEST_F(Streams, ThePoolKeepsRoomForScratchBesideItsResults) {
  constexpr int64_t kBytes = 1 << 28;
  Tensor result = Tensor::empty({kBytes}, DType::UInt8, kGpu);
  const int64_t with_result = counters().kept_bytes;
  result = {};
  EXPECT_EQ(with_result - counters().kept_bytes, kBytes);
}

TEST_F(Streams, AFewUpdatesInPlaceCostNothingForEachElement) {
  const Tensor data = Tensor::empty({1 << 20, 4}, DType::Float32, kGpu);
  for (const Reduce reduce : {Reduce::None, Reduce::Sum}) {
    const simulator::Counters cost = cost_of([&] {
      scatter_nd(data, ids.reshape({2000, 1}), x, reduce, {Invalid::Drop, data});
    });
    EXPECT_LE(cost.peak_bytes, 32 * ids.size());
    EXPECT_EQ(cost.waits, 0);
  }
}

TEST_F(Streams, AGraphReplaysEveryOperatorOnNewInputs) {
  const Plan plan(ids, kKeys, {Invalid::Drop});
  const Plan host_plan(host_ids, kKeys, {Invalid::Drop});
  const auto compute = [](const Tensor& x, const Tensor& ids, const Plan& plan) {
    const Tensor tuples = ids.reshape({2000, 1});
    const SegmentOptions rows = {.rows = ids, .invalid = Invalid::Drop};
    return std::vector{sum(x, ids),
                       segment_reduce(x, plan, {}, Reduce::ArgMax),
                       segment_reduce(x, plan, {}, Reduce::Mean, rows),
                       segment_reduce(x, ids, 20000, Reduce::LogSumExp, rows),
                       segment_softmax(x, plan),
                       segment_softmax(x, ids, 20000, {.invalid = Invalid::Drop}),
                       segment_reduce(x, plan, {}, Reduce::Sum, {.weights = x.to(DType::Float64)}),
                       segment_var(x, plan),
                       plan.counts(),
                       plan.order(),
                       scatter_nd(x, tuples, x, Reduce::None, {Invalid::Drop}),
                       scatter_elements(x, tuples, x.view({2000, 1}, {16, 4}), Reduce::Sum,
                                        {.invalid = Invalid::Drop}),
                       gather_nd(x, tuples, {.invalid = Invalid::Drop}),
                       int_bincount(ids, 0, kKeys)};
  };
  cudaDeviceSynchronize();
  cudaStream_t stream = new_stream();
  const StreamScope scope(stream);
  cudaGraph_t graph = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  const std::vector<Tensor> results = compute(x, ids, plan);
  EXPECT_THROW(segment_reduce(x, ids), ValueError);
  cudaStreamEndCapture(stream, &graph);
  for (const uint64_t seed : {6, 7}) {
    const Tensor fresh = random_values(x.shape(), x.dtype(), seed);
    backend_for(kGpu).transfer(fresh, x);
    cudaGraphLaunch(graph, stream);
    const std::vector<Tensor> wanted = compute(fresh, host_ids, host_plan);
    for (size_t i = 0; i < wanted.size(); ++i) EXPECT_TRUE(same_bits(wanted[i], results[i])) << i;
  }
  cudaGraphDestroy(graph);
}

TEST_F(Streams, AGraphKeepsItsPlanAndResultsUntilItGoes) {
  cudaStream_t stream = new_stream();
  const StreamScope scope(stream);
  const simulator::Counters cost = cost_of([&] {
    cudaGraph_t graph = nullptr;
    Tensor result;
    {
      const Plan plan(ids, kKeys, {Invalid::Drop});
      cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
      result = sum(x, plan);
      cudaStreamEndCapture(stream, &graph);
    }
    wait_for_stream();
    cudaGraphLaunch(graph, stream);
    EXPECT_TRUE(same_bits(expected, result));
    cudaGraphDestroy(graph);
    result = {};
    wait_for_stream();
  });
  EXPECT_EQ(cost.bytes_in_use, 0);
}

TEST_F(Streams, AResultStaysUntilItsConsumerIsDone) {
  cudaStream_t consumer = new_stream();
  const Tensor seen = Tensor::empty(expected.shape(), expected.dtype());
  const simulator::Counters cost = cost_of([&] {
    {
      const Tensor result = sum(x, ids);
      hand_over(result, consumer);
      cudaMemcpyAsync(seen.data(), result.data(), seen.size() * 4, cudaMemcpyDefault, consumer);
    }
    wait_for_stream();
    const StreamScope scope(consumer);
    wait_for_stream();
  });
  EXPECT_TRUE(same_bits(expected, seen));
  EXPECT_EQ(cost.bytes_in_use, 0);
}

TEST_F(Streams, AConsumerWaitsForTheResult) {
  cudaStream_t consumer = new_stream();
  const Tensor result = sum(x, ids);
  EXPECT_EQ(cost_of([&] { hand_over(result, consumer); }).waits, 0);
  const StreamScope scope(consumer);
  EXPECT_TRUE(same_bits(expected, result));
}

TEST_F(Streams, APlanStaysForTheOtherStreamThatUsesIt) {
  cudaStream_t other = new_stream();
  Tensor result;
  {
    const Tensor each_row = Plan::from_offsets(Tensor::of<int64_t>({0, 2000}).to(kGpu)).order();
    const Plan plan(ids, kKeys, {.invalid = Invalid::Drop, .rows = each_row});
    wait_for_stream();
    const StreamScope scope(other);
    result = sum(x, plan);
  }
  wait_for_stream();
  const StreamScope scope(other);
  EXPECT_TRUE(same_bits(expected, result));
}

TEST_F(Streams, ResultsOutliveTheirStreamsWithoutPilingUp) {
  const simulator::Counters cost = cost_of([&] {
    for (int round = 0; round < 10000; ++round) {
      cudaStream_t stream = new_stream();
      const StreamScope scope(stream);
      const Tensor result = Tensor::empty({1}, DType::Int8, kGpu);
      cudaStreamDestroy(stream);
    }
  });
  EXPECT_LT(cost.peak_bytes, 5000);
}

TEST_F(Streams, AMarkOutlivesItsStream) {
  cudaStream_t stream = new_stream();
  const StreamScope scope(stream);
  int seen = 0;
  cudaMemsetAsync(&seen, 1, 1, stream);
  const std::function<void()> wait = mark_stream(0);
  cudaMemsetAsync(&seen, 2, 1, stream);
  cudaStreamDestroy(stream);
  wait();
  EXPECT_EQ(seen, 1);
  cudaDeviceSynchronize();
}

TEST_F(Streams, WorkGoesToTheArraysGpuAndLeavesTheCurrentOne) {
  const Device second = {DeviceKind::Cuda, 1};
  const Tensor result = sum(x.to(second), ids.to(second));
  EXPECT_EQ(result.device(), second);
  EXPECT_TRUE(same_bits(expected, result));
  int current = -1;
  cudaGetDevice(&current);
  EXPECT_EQ(current, 0);
  EXPECT_THROW(sum(x, ids.to(second)), TypeError);
  EXPECT_THROW(sum(x, host_ids), TypeError);
  EXPECT_THROW(Tensor::empty({1}, DType::Int8, {DeviceKind::Cuda, 2}), TypeError);
}

TEST_F(Streams, RunningOutOfMemoryLeavesTheGpuUsable) {
  EXPECT_THROW(segment_reduce(x, ids, int64_t{1} << 40, Reduce::Sum, {.invalid = Invalid::Drop}),
               MemoryError);
  EXPECT_TRUE(same_bits(expected, sum(x, ids)));
}

}  // namespace
}  // namespace keyfold
