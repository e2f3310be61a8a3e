// Each of the CPU's fold strategies, forced, on 1 to 128 workers, against a plain reference.
#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "cpu/fold/fold.h"
#include "cpu/runtime/parallel.h"
#include "keyfold/keyfold.h"
#include "ops/call.h"
#include "reference.h"

namespace keyfold::cpu {
namespace {

constexpr int kMostWorkers = 128;

enum class Order : uint8_t { Skewed, Sorted };

/// Random rows and their ids, of which the low ones are the most frequent.
struct Input {
  Input(int64_t rows, int64_t columns, int64_t segments, Order order)
      : n(rows), width(columns), keys(segments), members(keys * width) {
    std::mt19937 random(n + width);
    std::uniform_real_distribution<float> unit;
    for (int64_t i = 0; i < n; ++i) {
      ids.push_back(
          static_cast<int64_t>(std::pow(unit(random), 6) * static_cast<double>(keys - 1)));
    }
    if (order == Order::Sorted) std::sort(ids.begin(), ids.end());
    for (int64_t i = 0; i < n * width; ++i) {
      values.push_back(unit(random) - 0.5F);
      members[ids[i / width] * width + i % width].push_back(values.back());
    }
    for (int64_t i = 0; i < keys * width; ++i) data.push_back(unit(random) - 0.5F);
  }

  /// The results of a scatter into `data`, or of a segment reduction.
  std::vector<float> expected(Reduce reduce, bool from_data) const {
    std::vector<float> results;
    for (size_t i = 0; i < members.size(); ++i) {
      const std::vector<float>& all = members[i];
      const float start = from_data ? data[i] : 0;
      if (all.empty()) {
        results.push_back(start);
      } else if (reduce == Reduce::Max) {
        const float largest = *std::max_element(all.begin(), all.end());
        results.push_back(from_data ? std::max(start, largest) : largest);
      } else {
        const auto divisor = static_cast<float>(reduce == Reduce::Mean ? all.size() : 1);
        results.push_back(reference_fold(all, start) / divisor);
      }
    }
    return results;
  }

  int64_t n;
  int64_t width;
  int64_t keys;
  std::vector<int64_t> ids;
  std::vector<float> values;
  std::vector<float> data;
  std::vector<std::vector<float>> members;
};

/// Runs the workers one after another, last first, which costs no threads.
void run_backwards(const void*, int workers, PoolScope::Work work, void* context) {
  for (int worker = workers - 1; worker >= 0; --worker) work(context, worker);
}

std::vector<int> every_worker_count() {
  std::vector<int> counts(kMostWorkers);
  std::iota(counts.begin(), counts.end(), 1);
  return counts;
}

class Strategies : public testing::Test {
 protected:
  void SetUp() override { ignore_grains(true); }

  void TearDown() override {
    ignore_grains(false);
    force_strategy(std::nullopt);
    set_num_threads(threads_);
  }

  /// Calls f on each number of workers in turn, and then on real threads.
  template <class F>
  static void on_workers(const std::vector<int>& counts, F f) {
    for (const int workers : counts) {
      SCOPED_TRACE(std::to_string(workers) + " workers in turn");
      const PoolScope pool(workers, run_backwards, nullptr);
      ASSERT_NO_FATAL_FAILURE(f());
    }
    for (const int threads : {2, 7}) {
      SCOPED_TRACE(std::to_string(threads) + " threads");
      set_num_threads(threads);
      ASSERT_NO_FATAL_FAILURE(f());
    }
  }

  template <class T, class Run>
  static void expect(Strategy strategy, const std::vector<int>& counts,
                     const std::vector<T>& expected, Run run) {
    force_strategy(strategy);
    on_workers(counts, [&] {
      ASSERT_EQ(run().template to_vector<T>(), expected);
      ASSERT_EQ(name(last_strategy()), name(strategy));
    });
  }

  static void check(Strategy strategy, Reduce reduce, const Input& input,
                    const std::vector<int>& counts) {
    SCOPED_TRACE(std::string(name(reduce)) + " of width " + std::to_string(input.width));
    const Tensor x = Tensor::of(input.values, Shape{input.n, input.width});
    const Tensor data = Tensor::of(input.data, Shape{input.keys, input.width});
    const Tensor ids = Tensor::of(input.ids);
    const Tensor tuples = Tensor::of(input.ids, Shape{input.n, 1});
    expect(strategy, counts, input.expected(reduce, false),
           [&] { return segment_reduce(x, ids, input.keys, reduce); });
    if (reduce == Reduce::Mean) return;
    expect(strategy, counts, input.expected(reduce, true),
           [&] { return scatter_nd(data, tuples, x, reduce); });
  }

  static void check(Strategy strategy, std::initializer_list<Reduce> reductions, Order order) {
    const Input scalars(2500, 1, 300, order);
    const Input rows(1200, 9, 70, order);
    const Input three_levels(110000, 1, 10, order);
    ASSERT_GT(three_levels.members[0].size(), 256 * 256);
    for (const Reduce reduce : reductions) {
      check(strategy, reduce, scalars, every_worker_count());
      check(strategy, reduce, rows, {1, 2, 3, 16, 33, 127, kMostWorkers});
      check(strategy, reduce, three_levels, {3, kMostWorkers});
    }
  }

 private:
  int threads_ = info().num_threads;
};

TEST_F(Strategies, Grouped) {
  check(Strategy::Grouped, {Reduce::Sum, Reduce::Mean, Reduce::Max}, Order::Skewed);
  check(Strategy::Grouped, {Reduce::Sum}, Order::Sorted);
}

TEST_F(Strategies, Serial) {
  check(Strategy::Serial, {Reduce::Sum, Reduce::Mean, Reduce::Max}, Order::Skewed);
}

TEST_F(Strategies, Windows) {
  check(Strategy::Windows, {Reduce::Sum, Reduce::Mean, Reduce::Max}, Order::Sorted);
}

TEST_F(Strategies, Merge) {
  const Input scalars(2500, 1, 300, Order::Skewed);
  check(Strategy::Merge, Reduce::Max, scalars, every_worker_count());
  check(Strategy::Merge, Reduce::Max, Input(1200, 3, 70, Order::Skewed), every_worker_count());
}

TEST_F(Strategies, Shares) {
  check(Strategy::Shares, {Reduce::Sum, Reduce::Mean}, Order::Skewed);
  check(Strategy::Shares, {Reduce::Sum}, Order::Sorted);
}

TEST_F(Strategies, KeyRanges) {
  check(Strategy::KeyRanges, {Reduce::Sum, Reduce::Mean, Reduce::Max}, Order::Skewed);
}

TEST_F(Strategies, Partition) {
  check(Strategy::Partition, {Reduce::Sum, Reduce::Mean, Reduce::Max}, Order::Skewed);
  check(Strategy::Partition, {Reduce::Sum}, Order::Sorted);
}

TEST_F(Strategies, Renumbered) {
  check(Strategy::Renumbered, {Reduce::Sum, Reduce::Mean, Reduce::Max}, Order::Skewed);
}

TEST_F(Strategies, Matches) {
  for (const int64_t width : {1, 3}) {
    Input input(2500, width, 300, Order::Skewed);
    for (float& value : input.values) value = std::round(8 * value);  // The first of a tie wins.
    std::vector<int64_t> expected(input.keys * width, -1);
    for (int64_t i = 0; i < input.n * width; ++i) {
      int64_t& best = expected[input.ids[i / width] * width + i % width];
      const float value = input.values[i] += 0.0F;  // No negative zero.
      if (best < 0 || input.values[best * width + i % width] < value) best = i / width;
    }
    const Tensor x = Tensor::of(input.values, Shape{input.n, width});
    expect(Strategy::Matches, every_worker_count(), expected,
           [&] { return segment_reduce(x, Tensor::of(input.ids), input.keys, Reduce::ArgMax); });
  }
}

TEST_F(Strategies, Panels) {
  const Input input(600, 40, 20, Order::Skewed);
  const Tensor x = Tensor::of(input.values, Shape{input.n, input.width});
  std::vector<int64_t> rows(input.n);
  std::iota(rows.begin(), rows.end(), 0);
  expect(Strategy::Panels, {1, 2, 33, kMostWorkers}, input.expected(Reduce::Sum, false), [&] {
    return segment_reduce(x, Tensor::of(input.ids), input.keys, Reduce::Sum,
                          {.rows = Tensor::of(rows)});
  });
}

TEST_F(Strategies, AlongALaterAxis) {
  const Input input(300, 9, 70, Order::Skewed);
  const auto transposed = [](const Tensor& matrix) {
    return clone(matrix.view({matrix.shape()[1], matrix.shape()[0]},
                             {matrix.strides()[1], matrix.strides()[0]}));
  };
  const Tensor x = transposed(Tensor::of(input.values, Shape{input.n, input.width}));
  for (const Strategy strategy : {Strategy::Slices, Strategy::PlainLoop}) {
    expect(strategy, {1, 2, 9, 33}, input.expected(Reduce::Mean, false), [&] {
      return transposed(
          segment_reduce(x, Tensor::of(input.ids), input.keys, Reduce::Mean, {.axis = 1}));
    });
  }
}

TEST_F(Strategies, Elementwise) {
  // Workers share the outer axis in the first layout, and the columns in the second.
  for (const auto& [outer, inner] : {std::pair<int64_t, int64_t>{130, 2}, {1, 4100}}) {
    constexpr int64_t kLength = 3;
    constexpr int64_t kLimit = 2;
    std::mt19937 random(outer);
    std::uniform_real_distribution<float> unit;
    std::vector<float> data(outer * kLimit * inner);
    for (float& value : data) value = unit(random);
    std::vector<float> expected = data;
    std::vector<float> updates;
    std::vector<int64_t> indices;
    for (int64_t i = 0; i < outer * kLength * inner; ++i) {
      updates.push_back(unit(random));
      indices.push_back(static_cast<int64_t>(random() % kLimit));
      expected[(i / inner / kLength * kLimit + indices[i]) * inner + i % inner] += updates[i];
    }
    const Tensor start = Tensor::of(data, Shape{outer, kLimit, inner});
    const Tensor places = Tensor::of(indices, Shape{outer, kLength, inner});
    const Tensor values = Tensor::of(updates, Shape{outer, kLength, inner});
    expect(Strategy::Elementwise, every_worker_count(), expected,
           [&] { return scatter_elements(start, places, values, Reduce::Sum, {.axis = 1}); });
  }
}

TEST_F(Strategies, OneThatDeclinesLeavesTheFoldToAnother) {
  const Input input(2500, 1, 300, Order::Skewed);
  const Tensor x = Tensor::of(input.values);
  const Tensor ids = Tensor::of(input.ids);
  // These ids are not sorted, a float sum cannot merge, and key 0 has more than a block.
  for (const Strategy unfit : {Strategy::Windows, Strategy::Merge, Strategy::Elementwise}) {
    force_strategy(unfit);
    on_workers({1, 5}, [&] {
      EXPECT_EQ(scatter_elements(Tensor::of(input.data), ids, x, Reduce::Sum).to_vector<float>(),
                input.expected(Reduce::Sum, true));
      EXPECT_NE(name(last_strategy()), name(unfit));
    });
  }
}

TEST_F(Strategies, CountsSortsAndAssignmentsOnEveryNumberOfWorkers) {
  const Input input(2500, 1, 300, Order::Skewed);
  std::vector<int64_t> counts;
  std::vector<float> last = input.data;
  for (const auto& all : input.members) counts.push_back(std::ssize(all));
  for (int64_t i = 0; i < input.n; ++i) last[input.ids[i]] = input.values[i];
  std::vector<int64_t> order(input.n);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return input.ids[a] < input.ids[b]; });
  const Tensor ids = Tensor::of(input.ids);
  on_workers(every_worker_count(), [&] {
    ASSERT_EQ(bincount(ids, {}, input.keys).to_vector<int64_t>(), counts);
    ASSERT_EQ(Plan(ids, input.keys).order().to_vector<int64_t>(), order);
    ASSERT_EQ(
        scatter_elements(Tensor::of(input.data), ids, Tensor::of(input.values)).to_vector<float>(),
        last);
  });
}

}  // namespace
}  // namespace keyfold::cpu
