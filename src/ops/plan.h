// The operators' side of a Plan.
#pragma once

#include "core/backend.h"
#include "keyfold/plan.h"

namespace keyfold {

struct Plan::State {
  Groups groups;
  int64_t num_segments = 0;
  Shape shape;
};

struct KEYFOLD_API PlanAccess {
  static Plan make(Groups groups, int64_t num_segments, const Shape& shape);
  static const Groups& groups(const Plan& plan) { return plan.state_->groups; }

  /// The ids again, as Int64 in their own shape, with kDropped for those that were dropped.
  static Tensor keys(const Plan& plan);
};

}  // namespace keyfold
