// The operators' side of a Plan.
#pragma once

#include "core/backend.h"
#include "keyfold/plan.h"

namespace keyfold {

class PlannedRows;

struct Plan::State {
  Groups groups;
  int64_t num_segments = 0;
  Shape shape;
  std::shared_ptr<const PlannedRows> rows;
  std::vector<Tensor> keys;  ///< Of `from_keys`.
};

struct KEYFOLD_API PlanAccess {
  static Plan make(Groups groups, int64_t num_segments, const Shape& shape);
  static const Groups& groups(const Plan& plan) { return plan.state_->groups; }

  static Plan with_rows(const Plan& plan, const Tensor& rows, Invalid invalid);
  static Plan with_keys(const Plan& plan, std::vector<Tensor> keys);
  /// Null if it has none.
  static const PlannedRows* rows(const Plan& plan) { return plan.state_->rows.get(); }

  /// Where each segment's first position is, if none is empty.
  static Tensor first_positions(const Plan& plan);

  /// The ids again, as Int64 in their own shape, with kDropped for those that were dropped.
  static Tensor keys(const Plan& plan);
};

}  // namespace keyfold
