#pragma once

#include <optional>

#include "keyfold/export.h"
#include "keyfold/options.h"
#include "keyfold/plan.h"
#include "keyfold/tensor.h"

namespace keyfold {

struct SampledDotOptions {
  Invalid invalid = Invalid::Raise;
};

/// Element i is the sum of a[a_rows[i]] * b[b_rows[i]] over their last axis, so (N, H, D) gives
/// (E, H). Product j goes to lane j mod 32, and the lanes are added by halving. A dropped position
/// gives 0. With a = b = [[1, 2], [3, 4]], a_rows = [0, 1] and b_rows = [1, 1] it is [11, 25].
///
/// `a_rows` may be a Plan with a segment for each row of `a`. If that has rows, they stand for an
/// absent `b_rows`.
KEYFOLD_API Tensor sampled_dot(const Tensor& a, const Tensor& b, const SegmentIds& a_rows,
                               const std::optional<Tensor>& b_rows,
                               const SampledDotOptions& options = {});

namespace infer {

KEYFOLD_API Spec sampled_dot(const Spec& a, const Spec& b, const Spec& a_rows, const Spec& b_rows,
                             const SampledDotOptions& options = {});

}  // namespace infer
}  // namespace keyfold
