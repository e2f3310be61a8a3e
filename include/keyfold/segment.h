#pragma once

#include <cstdint>
#include <optional>

#include "keyfold/export.h"
#include "keyfold/options.h"
#include "keyfold/plan.h"
#include "keyfold/tensor.h"

namespace keyfold {

/// `Array` is Tensor for an operator and Spec for its shape rule.
template <class Array>
struct BasicSegmentOptions {
  std::int64_t axis = 0;
  std::optional<Array> rows = {};  ///< Contribution i reads x[rows[i]] along `axis`.
  /// Contribution i of a Sum, Mean or Average is scaled by weights[i], whose axes are the first of
  /// a slice of `x` after `axis`. One of length 1 broadcasts.
  std::optional<Array> weights = {};
  std::optional<Scalar> fill = {};  ///< The value of an empty segment.
  std::optional<DType> dtype = {};  ///< The result's type; a wider one widens the accumulator.
  Invalid invalid = Invalid::Raise;
  std::optional<Array> out = {};
  /// Leaves out NaNs. What is left out does not count, but keeps its place in its block of 256.
  bool skipna = false;
  std::optional<Array> where = {};  ///< Bools that broadcast to `x`. False leaves a value out.
};
using SegmentOptions = BasicSegmentOptions<Tensor>;

struct SoftmaxOptions {
  std::int64_t axis = 0;
  Invalid invalid = Invalid::Raise;
};

struct VarOptions {
  std::int64_t axis = 0;
  double correction = 0;  ///< The divisor is the number of values less this.
  Invalid invalid = Invalid::Raise;
  bool skipna = false;  ///< These two are as in SegmentOptions.
  std::optional<Tensor> where = {};
};

/// Reduces the slices of `x` that share an id, in input order and blocks of 256. The axes that
/// `ids` covers become one of length `num_segments` (default: the largest id + 1).
///
/// Min and Max propagate NaN and put -0 below +0. ArgMin and ArgMax give the first flat position
/// in `ids`. Count is Int64, and Any and All are Bool. Mean divides by the number of values, and
/// Average by the sum of the weights.
///
/// An empty segment holds `fill`: 0, but 1 for Prod and All, -inf for LogSumExp, -1 for ArgMin and
/// ArgMax, and NaN for Average. With `skipna` or `where`, a float Mean, Min, Max, First or Last
/// has NaN too. With x = [5, 1, 2], ids = [2, 0, 2] and 4 segments the sum is [1, 0, 7, 0].
KEYFOLD_API Tensor segment_reduce(const Tensor& x, const SegmentIds& ids,
                                  std::optional<std::int64_t> num_segments = {},
                                  Reduce reduce = Reduce::Sum, const SegmentOptions& options = {});

/// The softmax within each segment, shaped like `x`. A dropped position gives 0.
KEYFOLD_API Tensor segment_softmax(const Tensor& x, const SegmentIds& ids,
                                   std::optional<std::int64_t> num_segments = {},
                                   const SoftmaxOptions& options = {});

/// Each segment's variance; NaN where its size does not exceed `correction`.
KEYFOLD_API Tensor segment_var(const Tensor& x, const SegmentIds& ids,
                               std::optional<std::int64_t> num_segments = {},
                               const VarOptions& options = {});

/// The root of that variance, taken before it is rounded to the result's type.
KEYFOLD_API Tensor segment_std(const Tensor& x, const SegmentIds& ids,
                               std::optional<std::int64_t> num_segments = {},
                               const VarOptions& options = {});

/// MindSpore's and TensorFlow's operators: the ids cover the leading axes of `x`, a negative id is
/// dropped, and an empty segment's minimum or maximum is the largest or lowest finite value.
KEYFOLD_API Tensor unsorted_segment_sum(const Tensor& x, const SegmentIds& segment_ids,
                                        std::int64_t num_segments);
KEYFOLD_API Tensor unsorted_segment_prod(const Tensor& x, const SegmentIds& segment_ids,
                                         std::int64_t num_segments);
KEYFOLD_API Tensor unsorted_segment_min(const Tensor& x, const SegmentIds& segment_ids,
                                        std::int64_t num_segments);
KEYFOLD_API Tensor unsorted_segment_max(const Tensor& x, const SegmentIds& segment_ids,
                                        std::int64_t num_segments);

/// Shape and type rules. An absent or kUnknown `num_segments` gives an unknown dimension.
namespace infer {

using SegmentOptions = BasicSegmentOptions<Spec>;

KEYFOLD_API Spec segment_reduce(const Spec& x, const Spec& ids,
                                std::optional<std::int64_t> num_segments = {},
                                Reduce reduce = Reduce::Sum, const SegmentOptions& options = {});
KEYFOLD_API Spec segment_softmax(const Spec& x, const Spec& ids,
                                 std::optional<std::int64_t> num_segments = {},
                                 const SoftmaxOptions& options = {});
/// `where` stands for `options.where`, if there is no such tensor yet.
KEYFOLD_API Spec segment_var(const Spec& x, const Spec& ids,
                             std::optional<std::int64_t> num_segments = {},
                             const VarOptions& options = {}, const std::optional<Spec>& where = {});
KEYFOLD_API Spec segment_std(const Spec& x, const Spec& ids,
                             std::optional<std::int64_t> num_segments = {},
                             const VarOptions& options = {}, const std::optional<Spec>& where = {});
KEYFOLD_API Spec unsorted_segment_sum(const Spec& x, const Spec& segment_ids,
                                      std::optional<std::int64_t> num_segments);
KEYFOLD_API Spec unsorted_segment_prod(const Spec& x, const Spec& segment_ids,
                                       std::optional<std::int64_t> num_segments);
KEYFOLD_API Spec unsorted_segment_min(const Spec& x, const Spec& segment_ids,
                                      std::optional<std::int64_t> num_segments);
KEYFOLD_API Spec unsorted_segment_max(const Spec& x, const Spec& segment_ids,
                                      std::optional<std::int64_t> num_segments);

}  // namespace infer
}  // namespace keyfold
