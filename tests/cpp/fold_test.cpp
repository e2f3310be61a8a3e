// The keyed operators against a plain reference, on every instruction set and several thread
// counts.
#include <gtest/gtest.h>

#include <cfenv>
#include <random>

#include "cpu/runtime/isa.h"
#include "keyfold/keyfold.h"
#include "reference.h"

namespace keyfold {
namespace {

struct Problem {
  int64_t n;
  int64_t width;
  int64_t segments;
  bool sorted = false;
};

class Keyed : public testing::TestWithParam<Problem> {
 protected:
  void SetUp() override {
    const auto [n, width, segments, sorted] = GetParam();
    std::mt19937 random(n + width);
    std::uniform_real_distribution<float> unit;
    for (int64_t i = 0; i < n; ++i) {
      const double skewed = unit(random) * unit(random) * unit(random);
      ids_.push_back(static_cast<int64_t>(skewed * static_cast<double>(segments - 1)));
    }
    if (sorted) std::sort(ids_.begin(), ids_.end());
    values_.resize(n * width);
    data_.resize(segments * width);
    for (float& value : values_) value = unit(random) - 0.5F;
    for (float& value : data_) value = unit(random);
    members_.resize(data_.size());
    for (size_t i = 0; i < values_.size(); ++i) {
      members_[ids_[i / width] * width + i % width].push_back(values_[i]);
    }
  }

  void TearDown() override {
    cpu::select_isa(initial_.isa);
    set_num_threads(initial_.num_threads);
  }

  template <class F>
  void everywhere(F check) {
    for (const std::string& isa : initial_.isas) {
      for (const int threads : {1, 5}) {
        SCOPED_TRACE(isa + " on " + std::to_string(threads));
        cpu::select_isa(isa);
        set_num_threads(threads);
        check();
      }
    }
  }

  /// f(contributions, element of data) for each element of the result.
  template <class F>
  std::vector<float> expected(F f) const {
    std::vector<float> result(data_.size());
    for (size_t i = 0; i < result.size(); ++i) result[i] = f(members_[i], data_[i]);
    return result;
  }

  Tensor x() const { return Tensor::of(values_, Shape{GetParam().n, GetParam().width}); }
  Tensor data() const { return Tensor::of(data_, Shape{GetParam().segments, GetParam().width}); }
  Tensor tuples() const { return Tensor::of(ids_, Shape{GetParam().n, 1}); }

  Info initial_ = info();
  std::vector<int64_t> ids_;
  std::vector<float> values_;
  std::vector<float> data_;
  std::vector<std::vector<float>> members_;
};

TEST_P(Keyed, SumsAndMeansFollowTheOrder) {
  const auto sums = expected([](const auto& all, float) { return reference_fold(all); });
  const auto means = expected([](const auto& all, float) {
    return all.empty() ? 0 : reference_fold(all) / static_cast<float>(all.size());
  });
  const Tensor values = x();
  const Tensor ids = Tensor::of(ids_);
  const Tensor ones = Tensor::of(std::vector<float>(ids_.size(), 1));
  const int64_t segments = GetParam().segments;
  everywhere([&] {
    EXPECT_EQ(segment_reduce(values, ids, segments).to_vector<float>(), sums);
    EXPECT_EQ(segment_reduce(values, ids, segments, Reduce::Mean).to_vector<float>(), means);
    const Plan plan(ids, segments);
    EXPECT_EQ(segment_reduce(values, plan, {}, Reduce::Mean, {.weights = ones}).to_vector<float>(),
              means);
  });
}

TEST_P(Keyed, ScattersStartFromData) {
  const auto added =
      expected([](const auto& all, float start) { return reference_fold(all, start); });
  const auto last =
      expected([](const auto& all, float start) { return all.empty() ? start : all.back(); });
  everywhere([&] {
    const Tensor target = data();
    EXPECT_EQ(scatter_nd(target, tuples(), x()).to_vector<float>(), last);
    scatter_nd(target, tuples(), x(), Reduce::Sum, {.out = target});
    EXPECT_EQ(target.to_vector<float>(), added);
  });
}

TEST_P(Keyed, PositionsLeadToTheMaxima) {
  const auto maxima = expected([](const auto& all, float) {
    return all.empty() ? 0 : *std::max_element(all.begin(), all.end());
  });
  const int64_t segments = GetParam().segments;
  const SegmentOptions past_the_end = {.fill = GetParam().n};
  const Tensor places =
      segment_reduce(x(), Tensor::of(ids_), segments, Reduce::ArgMax, past_the_end);
  EXPECT_EQ(gather_elements(x(), places, {.invalid = Invalid::Drop}).to_vector<float>(), maxima);
  EXPECT_EQ(segment_reduce(x(), Tensor::of(ids_), segments, Reduce::Max).to_vector<float>(),
            maxima);
}

TEST_P(Keyed, CountsMatchAndSoftmaxesSumToOne) {
  const Tensor ids = Tensor::of(ids_);
  const int64_t segments = GetParam().segments;
  std::vector<int64_t> counts(segments);
  for (const int64_t id : ids_) ++counts[id];
  everywhere([&] { EXPECT_EQ(bincount(ids, {}, segments).to_vector<int64_t>(), counts); });
  const Tensor totals =
      segment_reduce(segment_softmax(x(), ids), ids, {}, Reduce::Sum, {.fill = 1.0});
  const auto is_one = [](float total) { return std::abs(total - 1) < 1e-4; };
  EXPECT_TRUE(std::ranges::all_of(totals.to_vector<float>(), is_one));
}

INSTANTIATE_TEST_SUITE_P(Shapes, Keyed,
                         testing::Values(Problem{0, 3, 2}, Problem{256, 1, 1}, Problem{257, 7, 1},
                                         Problem{65537, 1, 1}, Problem{170000, 1, 9},
                                         Problem{70000, 3, 5000}, Problem{70000, 1, 70000},
                                         Problem{40000, 2, 900, true}, Problem{3000, 37, 40},
                                         Problem{600, 131, 3}, Problem{9, 2100, 4},
                                         Problem{900, 1, 60000}, Problem{70000, 3, 30000, true},
                                         Problem{30000, 9, 900}));

TEST(Operators, IgnoresAndKeepsTheCallersRoundingMode) {
  const Tensor x = Tensor::of<float>({1, 0x1p-30F});
  std::fesetround(FE_UPWARD);
  const Tensor sum = segment_reduce(x, Tensor::of<int>({0, 0}));
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(sum.to_vector<float>(), std::vector<float>{1});
  EXPECT_EQ(mode, FE_UPWARD);
}

TEST(Operators, ErrorsHaveTypes) {
  const Tensor x = Tensor::of<float>({1, 2});
  const Tensor ids = Tensor::of<int>({0, 3});
  const Tensor read_only = Tensor::borrow(x.data<const void>(), {2}, DType::Float32);
  EXPECT_THROW(segment_reduce(x, ids, 2), IndexError);
  EXPECT_THROW(segment_reduce(x, x), TypeError);
  EXPECT_THROW(segment_reduce(Tensor(), ids), ValueError);
  EXPECT_THROW(segment_reduce(x, ids, int64_t{1} << 50), MemoryError);
  EXPECT_THROW(scatter_elements(x, ids, x, Reduce::Sum, {.out = read_only}), ValueError);
}

TEST(Operators, RulesAcceptUnknownDimensions) {
  const auto rule = [](const Shape& x, const Shape& ids, int64_t segments) {
    return *infer::unsorted_segment_sum({x}, {ids, DType::Int32}, segments).shape;
  };
  EXPECT_EQ(rule({4, 3}, {4}, 7), (Shape{7, 3}));
  EXPECT_EQ(rule({kUnknown, 6, kUnknown}, {kUnknown, 6}, 3), (Shape{3, kUnknown}));
  EXPECT_THROW(rule({4, kUnknown}, {5}, 3), ValueError);
}

}  // namespace
}  // namespace keyfold
