// A row of the table of reductions, as calls of the kernels.
#pragma once

#include "core/reductions/table.h"
#include "ops/segment_ids.h"

namespace keyfold {

/// Each function takes a fold that has its values, rows and gaps.
class Lowering {
 public:
  Lowering(const Backend& backend, SegmentKeys& keys) : backend_(backend), keys_(keys) {}

  Shape folded_shape(const Tensor& values) const {
    return {values.shape()[0], keys_.num_segments(), values.shape()[2]};
  }

  /// Sets what `fold` computes, for a result of that type. A center is computed here.
  void prepare(const ReductionRule& rule, DType result, Fold& fold);

  /// Runs a prepared fold that has its weights, `fill` and `out`. A fill that `is_usual` is the
  /// rule's own.
  void run(const ReductionRule& rule, const Fold& fold, bool is_usual);

  /// Runs `fold` into a new tensor of accumulators, for a later kernel to use.
  Tensor intermediate(Fold fold);

 private:
  Tensor counts_for(const Fold& fold);
  Settle sums_of(Fold fold, bool by_weights);
  Settle picks_of(const Fold& fold);
  void settle(Settle settle, const Tensor& out) const;

  const Backend& backend_;
  SegmentKeys& keys_;
  Tensor counts_;  ///< Of the values that are not left out, once a fold has counted them.
};

}  // namespace keyfold
