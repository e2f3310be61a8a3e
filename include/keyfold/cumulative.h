#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>

#include "keyfold/export.h"
#include "keyfold/options.h"
#include "keyfold/plan.h"
#include "keyfold/tensor.h"

namespace keyfold {

/// `Array` is Tensor for an operator and Spec for its shape rule.
template <class Array>
struct BasicCumulativeOptions {
  std::int64_t axis = 0;
  bool exclusive = false;  ///< Element i leaves out x[i].
  bool reverse = false;    ///< Runs from the end of `axis`.
  /// One integer for each position along `axis`; the scan restarts where it changes.
  std::optional<Array> segments = {};
  /// Makes a Sum the recurrence h = decay * h + x. It broadcasts to the shape of `x`.
  std::optional<Array> decay = {};
  std::optional<DType> dtype = {};  ///< The result's type; a wider one widens the accumulator.
  std::optional<Array> out = {};    ///< May be `x` itself, which costs no copy.
  /// Where each run's fold starts. It broadcasts to the shape of `x` without `axis`.
  std::optional<Array> initial = {};
  /// An id for each position along `axis`, in any order, or a Plan of them. Each key's positions
  /// are scanned as an array of their own. One that a Plan has dropped gives 0. Not with
  /// `segments`.
  std::optional<std::conditional_t<std::is_same_v<Array, Tensor>, SegmentIds, Array>> by = {};
  bool skipna = false;  ///< A NaN in `x` changes nothing, so its result repeats the one before it.
};
using CumulativeOptions = BasicCumulativeOptions<Tensor>;

/// The running Sum, Prod, Min, Max, LogSumExp or Last along an axis. Element i is the fold of
/// x[0..i] in blocks of 256, with the same bits on any thread count and device. With `skipna`, Last
/// is a forward fill.
///
/// Min and Max propagate NaN and put -0 below +0. Without `initial`, an exclusive scan starts with
/// 0 for Sum, 1 for Prod, -inf for LogSumExp, and the largest or lowest value of x's type for Min
/// and Max. Last starts with 0, or with NaN under `skipna`. With x = [5, 1, 2] and segments = [7,
/// 7, 3] the sum is [5, 6, 2], and the exclusive sum [0, 5, 0].
KEYFOLD_API Tensor cumulative(const Tensor& x, Reduce reduce = Reduce::Sum,
                              const CumulativeOptions& options = {});

/// `cumulative` with Reduce::Sum.
KEYFOLD_API Tensor cumsum(const Tensor& x, const CumulativeOptions& options = {});

namespace infer {

using CumulativeOptions = BasicCumulativeOptions<Spec>;

KEYFOLD_API Spec cumulative(const Spec& x, Reduce reduce = Reduce::Sum,
                            const CumulativeOptions& options = {});
KEYFOLD_API Spec cumsum(const Spec& x, const CumulativeOptions& options = {});

}  // namespace infer
}  // namespace keyfold
