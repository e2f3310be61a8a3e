#include "ops/plan.h"

#include <numeric>

#include "core/arrays/layout.h"
#include "core/runtime/allocator_scope.h"
#include "keyfold/cumulative.h"
#include "ops/call.h"
#include "ops/planned_rows.h"
#include "ops/primitives.h"
#include "ops/rules.h"
#include "ops/segment_ids.h"

namespace keyfold {

Plan::Plan(const Tensor& ids, std::optional<int64_t> num_segments, const PlanOptions& options) {
  const Call call("Plan", "ids", ids);
  check_indices("ids", ids.spec());
  const PlanMemoryScope own_memory;
  const SegmentIds given = ids;
  SegmentKeys keys(call, given, num_segments, rule_for(options.invalid));
  *this = PlanAccess::make(call.backend().group(keys.ids(), GroupLayout::Kept), keys.num_segments(),
                           ids.shape());
  if (options.rows) *this = PlanAccess::with_rows(*this, *options.rows, options.invalid);
}

Plan Plan::from_offsets(const Tensor& offsets, const std::optional<Tensor>& rows) {
  const Call call("Plan.from_offsets", "offsets", offsets);
  check_indices("offsets", offsets.spec());
  if (offsets.rank() != 1 || offsets.size() == 0) {
    fail<ValueError>("offsets has the shape ", offsets.shape(),
                     "; it must be a vector with one entry more than there are segments");
  }
  const Tensor host = Tensor::empty(offsets.shape(), DType::Int64);
  backend_for(Device{}).copy(offsets.to(Device{}), host);
  const int64_t* first = host.data_as<int64_t>();
  const int64_t* last = first + host.size();
  if (*first != 0) fail<ValueError>("offsets[0] is ", *first, "; it must be 0");
  if (const int64_t* fall = std::is_sorted_until(first, last); fall != last) {
    fail<ValueError>("offsets[", fall - first, "] is ", *fall, ", after ", fall[-1],
                     "; offsets must not decrease");
  }
  const int64_t longest =
      std::transform_reduce(first + 1, last, first, int64_t{0}, std::ranges::max, std::minus());
  const PlanMemoryScope own_memory;
  const Plan plan =
      PlanAccess::make({.size = last[-1], .offsets = host.to(offsets.device()), .longest = longest},
                       host.size() - 1, {last[-1]});
  return rows ? PlanAccess::with_rows(plan, *rows, Invalid::Raise) : plan;
}

int64_t Plan::num_segments() const { return state_->num_segments; }

const Shape& Plan::shape() const { return state_->shape; }

Device Plan::device() const { return state_->groups.offsets.device(); }

Plan Plan::to(Device device) const {
  const OperatorName name("Plan.to");
  if (device == this->device()) return *this;
  PlanOptions options = {.invalid = Invalid::Drop};
  if (state_->rows) options.rows = state_->rows->by_position().to(device);
  const Plan moved(PlanAccess::keys(*this).to(device), num_segments(), options);
  const PlanMemoryScope own_memory;
  std::vector<Tensor> keys = state_->keys;
  for (Tensor& column : keys) column = column.to(device);
  return PlanAccess::with_keys(moved, std::move(keys));
}

Tensor Plan::counts() const {
  const OperatorName name("Plan.counts");
  Tensor counts = Tensor::empty({num_segments()}, DType::Int64, device());
  backend_for(device()).count(state_->groups, counts);
  return counts;
}

Tensor Plan::offsets() const {
  const OperatorName name("Plan.offsets");
  if (!state_->groups.keys.has_storage()) return clone(state_->groups.offsets);
  const Tensor sizes = counts();
  Tensor offsets = Tensor::empty({num_segments() + 1}, DType::Int64, device());
  backend_for(device()).fill(narrow(offsets, 0, 0, 1), {});
  cumulative(sizes, Reduce::Sum, {.out = narrow(offsets, 0, 1, num_segments())});
  return offsets;
}

Tensor Plan::order() const {
  const OperatorName name("Plan.order");
  const Groups& groups = state_->groups;
  if (!groups.order.has_storage()) return count_up(groups.size, device());
  Tensor order = Tensor::empty({groups.size}, DType::Int64, device());
  backend_for(device()).copy(groups.order, order);
  return order;
}

std::vector<Tensor> Plan::keys() const {
  const OperatorName name("Plan.keys");
  std::vector<Tensor> copies = state_->keys;
  for (Tensor& column : copies) column = clone(column);
  return copies;
}

Plan PlanAccess::make(Groups groups, int64_t num_segments, const Shape& shape) {
  return Plan(
      std::make_shared<const Plan::State>(Plan::State{std::move(groups), num_segments, shape}));
}

Plan PlanAccess::with_rows(const Plan& plan, const Tensor& rows, Invalid invalid) {
  const PlanMemoryScope own_memory;
  Plan::State state = *plan.state_;
  state.rows = std::make_shared<const PlannedRows>(plan, rows, invalid);
  return Plan(std::make_shared<const Plan::State>(std::move(state)));
}

Plan PlanAccess::with_keys(const Plan& plan, std::vector<Tensor> keys) {
  Plan::State state = *plan.state_;
  state.keys = std::move(keys);
  return Plan(std::make_shared<const Plan::State>(std::move(state)));
}

Tensor PlanAccess::first_positions(const Plan& plan) {
  const Tensor& order = groups(plan).order;
  const Tensor starts = narrow(plan.offsets(), 0, 0, plan.num_segments());
  return order.has_storage() ? take(order, starts, 0).to(DType::Int64) : starts;
}

Tensor PlanAccess::keys(const Plan& plan) {
  return backend_for(plan.device()).locate(groups(plan)).reshape(plan.shape());
}

}  // namespace keyfold
