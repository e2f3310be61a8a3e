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
};

struct KEYFOLD_API PlanAccess {
  static Plan make(Groups groups, int64_t num_segments, const Shape& shape);
  static const Groups& groups(const Plan& plan) { return plan.state_->groups; }

  static Plan with_rows(const Plan& plan, const Tensor& rows, Invalid invalid);
  /// Null if it has none.
  static const PlannedRows* rows(const Plan& plan) { return plan.state_->rows.get(); }

  /// The ids again, as Int64 in their own shape, with kDropped for those that were dropped.
  static Tensor keys(const Plan& plan);
};

}  // namespace keyfold
