#include "keyfold/print.h"

#include <gtest/gtest.h>

#include <cfenv>
#include <locale>
#include <sstream>
#include <thread>

#include "keyfold/error.h"

namespace keyfold {
namespace {

constexpr std::string_view kPlace = ", place=Place(cpu), stop_gradient=True,";

std::string body(const Tensor& x) {
  const std::string text = to_string(x, "");
  return text.substr(text.find('\n') + 2);
}

struct GermanNumbers : std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
  char do_thousands_sep() const override { return '.'; }
  std::string do_grouping() const override { return "\3"; }
};

TEST(Print, IgnoresTheLocaleAndTheRoundingMode) {
  const double value = 1234.56;
  const Tensor x = Tensor::borrow(&value, {2000}, DType::Float64, {.strides = Strides{0}});
  const PrintScope scope({.precision = 1, .edgeitems = 1});
  const std::locale before = std::locale::global({std::locale::classic(), new GermanNumbers});
  std::fesetround(FE_DOWNWARD);
  std::ostringstream stream;
  stream << x;
  std::fesetround(FE_TONEAREST);
  std::locale::global(before);
  EXPECT_EQ(stream.str(), "Tensor(shape=[2000], dtype=float64" + std::string(kPlace) +
                              "\n       [1234.6, ..., 1234.6])");
}

TEST(Print, SummarisesABackwardView) {
  const Tensor x = Tensor::of<int>({0, 1, 2, 3, 4, 5, 6, 7, 8}).view({3, 3}, {-4, -12}, 32);
  const PrintScope scope({.threshold = 0, .edgeitems = 1});
  EXPECT_EQ(body(x), "[[8, ..., 2],\n  ...,\n  [6, ..., 0]])");
  EXPECT_EQ(to_string(Tensor()), "Tensor(Not initialized)");
}

TEST(Print, HasRoomForTheLongestNumber) {
  const double lowest = std::numeric_limits<double>::lowest();
  const PrintScope scope({.precision = 1074});
  EXPECT_EQ(body(Tensor::of<std::complex<double>>({{lowest, lowest}}, Shape{})).size(),
            2 * (311 + 1074) + 4);
}

TEST(Print, ScopesNestAndBelongToOneThread) {
  const Tensor half = Tensor::of<float>({0.5F});
  set_printoptions({.precision = 3});
  {
    const PrintScope outer({.sci_mode = true});
    const PrintScope inner({.precision = 1});
    EXPECT_THROW(PrintScope({.precision = 5, .linewidth = -1}), ValueError);
    EXPECT_EQ(body(half), "[5.0e-01])");
    std::thread([&] { EXPECT_EQ(body(half), "[0.500])"); }).join();
  }
  EXPECT_EQ(body(half), "[0.500])");
  set_printoptions({.precision = 8});
}

TEST(Print, SparseTypes) {
  const SelectedRows rows(Tensor::of<int>({2}), Tensor::of<int>({7}, Shape{1, 1}), 3);
  const std::string rest = "], dtype=int32" + std::string(kPlace);
  EXPECT_EQ(to_string(rows, "T"), "T(shape=[1, 1" + rest + " rows=[2],\n  [[7]])");
  EXPECT_EQ(to_string(rows.to_coo(), "T"),
            "T(shape=[3, 1" + rest + " \n  indices=[[2]], \n  values=[[7]])");
  EXPECT_EQ(to_string(rows.to_csr(), "T"),
            "T(shape=[3, 1" + rest + " \n  crows=[0, 0, 0, 1], \n  cols=[0], \n  values=[7])");
}

TEST(Print, DistributedTensor) {
  DistributedTensor x = {{2},
                         DType::Int32,
                         {{1, 2, 1}, {3, 4}, {"x", "y", "z"}},
                         {Replicate{}, Shard{0}, Partial{Reduce::Prod}}};
  const std::string header =
      "Tensor(shape=[2], dtype=int32" + std::string(kPlace) +
      " process_mesh={shape: [1,2,1], process_ids: [3,4], dim_names: [x,y,z]}, placements=["
      "Replicate(), Shard(dim=0), Partial(reduce_type=PRODUCT)], GlobalDenseTensor";
  EXPECT_EQ(to_string(x), header + " Not initialized)");
  x.global = Tensor::of<int>({5, 6});
  EXPECT_EQ(to_string(x), header + "=\n       [5, 6])");
  x.placements.pop_back();
  EXPECT_THROW(to_string(x), ValueError);
}

}  // namespace
}  // namespace keyfold
