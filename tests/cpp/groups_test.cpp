// Gaps, running values by key and Plans from keys, through the public interface.
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <random>

#include "keyfold/keyfold.h"

namespace keyfold {
namespace {

using Doubles = std::vector<double>;
using Integers = std::vector<int64_t>;

TEST(Gaps, AreLeftOutOfEveryReduction) {
  const Tensor x = Tensor::of<double>({1, NAN, 5, 9, NAN, 0});
  const Tensor ids = Tensor::of<int>({0, 0, 0, 0, 1, 2});
  const Tensor where = Tensor::of<bool>({true, true, true, false, true, true});
  const auto reduced = [&](Reduce reduce) {
    const SegmentOptions options = {.fill = int64_t{1}, .skipna = true, .where = where};
    return segment_reduce(x, ids, 4, reduce, options).to_vector<double>();
  };
  EXPECT_EQ(reduced(Reduce::Mean), (Doubles{3, 1, 0, 1}));
  EXPECT_EQ(reduced(Reduce::Count), (Doubles{2, 1, 1, 1}));
  EXPECT_EQ(reduced(Reduce::Last), (Doubles{5, 1, 0, 1}));
  EXPECT_EQ(reduced(Reduce::ArgMax), (Doubles{2, 1, 5, 1}));
  EXPECT_EQ(reduced(Reduce::Any), (Doubles{1, 1, 0, 1}));
  EXPECT_EQ(segment_std(x, ids, 4, {.skipna = true, .where = where}).to_vector<double>()[0], 2);
  EXPECT_EQ(infer::segment_std({Shape{kUnknown, kUnknown}, DType::Int8}, ids.spec(), 4, {},
                               Spec{Shape{3}, DType::Bool}),
            (Spec{Shape{4, 3}, DType::Float64}));
}

TEST(Groups, MatchALoopOverAMap) {
  std::mt19937_64 random(1);
  for (const uint64_t distinct : {5, 3000, 400'000}) {
    Integers hashes(600'000);
    Doubles x(hashes.size());
    Doubles running(hashes.size());
    std::map<int64_t, std::pair<double, double>> sums;
    for (size_t i = 0; i < x.size(); ++i) {
      hashes[i] = static_cast<int64_t>(random() % distinct * 0x9e3779b97f4a7c15);
      x[i] = i % 7 == 0 ? NAN : static_cast<double>(i % 10);  // Their sums are exact.
      auto& [total, count] = sums[hashes[i]];
      total += i % 7 == 0 ? 0 : x[i];
      count += i % 7 == 0 ? 0 : 1;
      running[i] = total;
    }
    Integers keys;
    Doubles means;
    for (const auto& [key, sum] : sums) {
      keys.push_back(key);
      means.push_back(sum.second > 0 ? sum.first / sum.second : -1);
    }
    const Tensor values = Tensor::borrow(x);
    const Plan plan = Plan::from_keys({Tensor::borrow(hashes)});
    EXPECT_EQ(plan.keys().at(0).to_vector<int64_t>(), keys);
    EXPECT_EQ(segment_reduce(values, plan, {}, Reduce::Mean, {.fill = -1.0, .skipna = true})
                  .to_vector<double>(),
              means);
    EXPECT_EQ(cumsum(values, {.by = plan, .skipna = true}).to_vector<double>(), running);
  }
}

TEST(Groups, RefuseColumnsThatAreNotIntegerVectorsOfOneLength) {
  const Tensor column = Tensor::of<int>({1, 2});
  EXPECT_THROW(Plan::from_keys({}), ValueError);
  EXPECT_THROW(Plan::from_keys({column, Tensor::of<int>({1})}), ValueError);
  EXPECT_THROW(Plan::from_keys({column.to(DType::Float32)}), TypeError);
  EXPECT_TRUE(Plan(column).keys().empty());
}

}  // namespace
}  // namespace keyfold
