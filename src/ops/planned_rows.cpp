#include "ops/planned_rows.h"

#include "core/arrays/layout.h"
#include "ops/plan.h"
#include "ops/primitives.h"
#include "ops/rules.h"
#include "ops/segment_ids.h"

namespace keyfold {

PlannedRows::PlannedRows(const Plan& plan, const Tensor& rows, Invalid invalid) : kept_(plan) {
  const Call call("Plan", "rows", rows);
  call.check_device("the Plan", plan.device());
  check_indices("rows", rows.spec());
  require_shape("rows", rows.spec(), plan.shape(), "the shape of the ids");
  const Backend& backend = call.backend();
  const IdRule any_length = rule_for(Invalid::Drop, highest<int64_t>());

  const SegmentIds ids = plan;
  SegmentKeys keys(call, ids, {}, any_length);
  const Tensor flat = keys.apply_rows(rows, any_length.limit, invalid);
  if (keys.as_they_are().as<Groups>() == nullptr) {
    kept_ = PlanAccess::make(backend.group(keys.ids(), GroupLayout::Kept), plan.num_segments(),
                             plan.shape());
  }

  Tensor own = backend.locate(Ids{flat, any_length});
  if (backend.largest_key({own, any_length}) <= highest<int32_t>()) own = own.to(DType::Int32);
  by_position_ = own.reshape(plan.shape());
  const Groups& groups = PlanAccess::groups(kept_);
  const Tensor arranged = groups.order.has_storage() ? take(own, groups.order, 0) : own;
  if (arranged.dtype() == DType::Int32) grouped_ = arranged;
  const int64_t kept = narrow(groups.offsets, 0, groups.count(), 1).to_vector<int64_t>()[0];
  largest_ = backend.largest_key({narrow(arranged, 0, 0, kept), any_length});
}

Tensor PlannedRows::copy_by_position() const {
  return by_position_.dtype() == DType::Int64 ? clone(by_position_) : by_position_.to(DType::Int64);
}

void PlannedRows::check_length(const char* argument, int64_t length) const {
  if (largest_ < length) return;
  fail<IndexError>("the Plan's rows go up to ", largest_, " but ", argument, " has the length ",
                   length, " along that axis; pass a longer ", argument, ", or make another Plan");
}

std::optional<Plan> PlannedRows::transposed(int64_t length) const {
  std::unique_lock lock(mutex_);
  if (transposed_ && transposed_->num_segments() == length) return transposed_;
  lock.unlock();
  if (!backend_for(kept_.device()).can_wait()) return std::nullopt;
  const Shape flat = {by_position_.size()};
  const Plan made(by_position_.reshape(flat), length,
                  {.invalid = Invalid::Drop, .rows = PlanAccess::keys(kept_).reshape(flat)});
  lock.lock();
  return transposed_ = made;
}

const PlannedRows* planned_rows(const SegmentIds& ids, const SegmentOptions& options) {
  const auto* plan = std::get_if<Plan>(&ids);
  const PlannedRows* rows = plan != nullptr ? PlanAccess::rows(*plan) : nullptr;
  if (rows != nullptr && options.rows) {
    fail<ValueError>("rows was given, but the Plan has rows of its own; leave out one");
  }
  return rows;
}

}  // namespace keyfold
