// The rows of a Plan: checked, narrowed and arranged once.
#pragma once

#include <mutex>

#include "keyfold/plan.h"
#include "keyfold/segment.h"

namespace keyfold {

class KEYFOLD_API PlannedRows {
 public:
  /// `plan` has no rows yet.
  PlannedRows(const Plan& plan, const Tensor& rows, Invalid invalid);

  /// A Plan without rows, which also drops the positions whose rows are dropped.
  const Plan& kept() const { return kept_; }
  /// Shaped like the ids; Int32 if they fit.
  const Tensor& by_position() const { return by_position_; }
  /// The same as a new Int64 tensor.
  Tensor copy_by_position() const;
  /// As Fold::grouped_rows takes them, or no storage.
  const Tensor& grouped() const { return grouped_; }

  /// Throws IndexError if that argument's axis of that length lacks one of the rows.
  void check_length(const char* argument, int64_t length) const;

  /// The flat Plan that sends each contribution back to its row, one of `length`. It is made when
  /// first asked for, which is not possible while a graph is captured.
  std::optional<Plan> transposed(int64_t length) const;

 private:
  Plan kept_;
  Tensor by_position_;
  Tensor grouped_;
  int64_t largest_ = -1;
  mutable std::mutex mutex_;
  mutable std::optional<Plan> transposed_;
};

/// Those of a Plan that has some, or null. Throws ValueError if the options have rows too.
const PlannedRows* planned_rows(const SegmentIds& ids, const SegmentOptions& options);

}  // namespace keyfold
