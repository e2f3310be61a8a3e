// Which strategy folds each standard workload. A change to tuning.h that moves one shows here.
#include "cpu/fold/choose.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace keyfold::cpu {
namespace {

using enum Strategy;

constexpr int64_t kKi = 1 << 10;
constexpr int64_t kMi = 1 << 20;
constexpr std::array kThreads = {1, 2, 16, 128};

enum class Draw : uint8_t { Uniform, Zipf, Sorted };

struct Workload {
  const char* name;
  Draw draw;
  int64_t ids;
  int64_t width;
  int64_t keys;
  std::array<Strategy, kThreads.size()> expected;
  bool counts = true;
};

KeySample draw_sample(const Workload& workload, int64_t size) {
  std::vector<double> odds(workload.keys);
  double total = 0;
  for (int64_t key = 0; key < workload.keys; ++key) {
    odds[key] = total += workload.draw == Draw::Zipf ? std::pow(key + 1, -1.1) : 1;
  }
  std::mt19937 random(1);
  std::vector<int64_t> ids(size);
  for (int64_t& id : ids) {
    const double point = total * std::ldexp(static_cast<double>(random()), -32);
    id = std::lower_bound(odds.begin(), odds.end(), point) - odds.begin();
  }
  if (workload.draw == Draw::Sorted) std::sort(ids.begin(), ids.end());
  return {Ids{Tensor::of(ids), {.limit = workload.keys}}, size};
}

/// A float32 reduction into a new result.
FoldProblem problem_of(const Workload& workload) {
  return {.ids = workload.ids,
          .keys = workload.keys,
          .row_bytes = workload.width * 4,
          .fits_table = true,
          .counts = workload.counts,
          .out_is_new = true,
          .folds_in_place = true};
}

std::string_view choice_for(const Workload& workload, const FoldProblem& problem,
                            const Machine& machine) {
  const KeySample sample = draw_sample(workload, sample_size(problem, machine));
  return name(choose_fold(problem, sample, machine).strategy);
}

// clang-format off
constexpr Workload kWorkloads[] = {
  //                                ids       width  keys        1        2          16         128 threads
  {"graph",          Draw::Uniform, 2 * kMi,  64,    128 * kKi, {Serial,  Grouped,   Grouped,   Grouped}},
  {"graph-skew",     Draw::Zipf,    2 * kMi,  64,    128 * kKi, {Serial,  Shares,    Grouped,   Grouped}},
  {"pool",           Draw::Sorted,  2 * kMi,  64,    64,        {Grouped, Grouped,   Grouped,   Grouped}},
  {"embed",          Draw::Zipf,    64 * kKi, 1024,  50257,     {Grouped, Grouped,   Grouped,   Grouped}},
  {"small",          Draw::Uniform, 10556,    64,    2708,      {Serial,  Grouped,   Grouped,   Grouped}},
  {"scalar",         Draw::Uniform, 16 * kMi, 1,     kMi,       {Serial,  KeyRanges, Partition, Partition}},
  {"scalar-skew",    Draw::Zipf,    16 * kMi, 1,     kMi,       {Serial,  KeyRanges, Partition, Partition}},
  {"scalar-few",     Draw::Uniform, 16 * kMi, 1,     256,       {Serial,  Shares,    Shares,    Partition}},
  {"scalar-some",    Draw::Uniform, 16 * kMi, 1,     1000,      {Serial,  Shares,    Shares,    Partition}},
  {"short runs",     Draw::Sorted,  4 * kMi,  1,     kMi,       {Windows, Windows,   Windows,   Windows}},
  {"scalar maximum", Draw::Uniform, 16 * kMi, 1,     kMi,       {Serial,  Merge,     Partition, Partition}, false},
};
// clang-format on

constexpr const Workload& kGraph = kWorkloads[0];

TEST(ChooseFold, StandardWorkloads) {
  for (const Workload& workload : kWorkloads) {
    for (size_t column = 0; column < kThreads.size(); ++column) {
      EXPECT_EQ(choice_for(workload, problem_of(workload), {.threads = kThreads.at(column)}),
                name(workload.expected.at(column)))
          << workload.name << " on " << kThreads.at(column);
    }
  }
}

TEST(ChooseFold, WideRowsTakeATableOnlyIfItFitsTheCaches) {
  const Workload small = {.draw = Draw::Uniform, .ids = kMi, .width = 64, .keys = 16 * kKi};
  const FoldProblem problem = problem_of(small);
  EXPECT_EQ(choice_for(small, problem, {.threads = 2, .l3_bytes = 32 * kMi}), "key ranges");
  EXPECT_EQ(choice_for(small, problem, {.threads = 2, .l3_bytes = 2 * kMi}), "grouped");
}

TEST(ChooseFold, WideRowsUseAPlansGroups) {
  FoldProblem problem = problem_of(kGraph);
  problem.is_planned = true;
  EXPECT_EQ(choice_for(kGraph, problem, {.threads = 1}), "grouped");
}

TEST(ChooseFold, PanelsNeedRowsThatAreUsedOftenAndFitTheCache) {
  FoldProblem problem = problem_of(kGraph);
  problem.is_planned = true;
  const auto choice = [&](int64_t rows, int64_t l3_bytes) {
    problem.panel_rows = rows;
    return choice_for(kGraph, problem, {.threads = 16, .l3_bytes = l3_bytes});
  };
  EXPECT_EQ(choice(20000, 32 * kMi), "panels");
  EXPECT_EQ(choice(20000, kMi), "grouped");
  EXPECT_EQ(choice(kMi, 512 * kMi), "grouped");
  EXPECT_EQ(choice(100, 32 * kMi), "grouped");
}

TEST(ChooseFold, PanelsNarrowToFitTheCache) {
  FoldProblem problem = problem_of(kGraph);
  problem.panel_rows = 100000;
  EXPECT_EQ(choose_fold(problem, {}, {.l3_bytes = 32 * kMi}).panel_bytes, 128);
  EXPECT_EQ(choose_fold(problem, {}, {.l3_bytes = 8 * kMi}).panel_bytes, 64);
}

TEST(ChooseFold, OnlyALongInputBypassesTheCacheThatALargeTableNeeds) {
  const auto bypasses = [](int64_t ids, int64_t keys, bool can_bypass_l3) {
    const Machine machine = {.l3_bytes = 8 * kMi, .can_bypass_l3 = can_bypass_l3};
    return choose_fold(problem_of({.ids = ids, .width = 1, .keys = keys}), {}, machine).bypasses_l3;
  };
  EXPECT_TRUE(bypasses(16 * kMi, kMi, true));
  EXPECT_FALSE(bypasses(16 * kMi, kMi, false));
  EXPECT_FALSE(bypasses(16 * kMi, kKi, true));
  EXPECT_FALSE(bypasses(kMi, kMi, true));
}

TEST(ChooseFold, ManyVectorsOfIndicesTakeTheElementLoopUntilItDeclines) {
  const Workload grid = {.draw = Draw::Uniform, .ids = kMi, .width = 1, .keys = 64 * kKi};
  FoldProblem problem = problem_of(grid);
  problem.element_lines = 64;
  EXPECT_EQ(choice_for(grid, problem, {.threads = 1}), "elementwise");
  problem.declined.set(static_cast<size_t>(Elementwise));
  EXPECT_EQ(choice_for(grid, problem, {.threads = 1}), "serial");
}

}  // namespace
}  // namespace keyfold::cpu
