#include "ops/segment_ids.h"

#include "ops/plan.h"

namespace keyfold {

IdRule rule_for(Invalid invalid, int64_t limit) {
  const bool drop = invalid == Invalid::Drop;
  return {.limit = limit, .drop_below = drop, .drop_above = drop, .offers_drop = true};
}

Ids flat_ids(const char* argument, const Tensor& ids, const IdRule& rule) {
  return {arrange(ids, {ids.size()}), rule, {argument, ids.shape()}};
}

Spec checked_spec(const Call& call, const SegmentIds& ids, const char* argument) {
  if (const auto* plan = std::get_if<Plan>(&ids)) {
    call.check_device("the Plan", plan->device());
    return {plan->shape(), DType::Int64};
  }
  call.check(argument, std::get<Tensor>(ids));
  return std::get<Tensor>(ids).spec();
}

std::optional<int64_t> known_segments(const SegmentIds& ids, std::optional<int64_t> num_segments) {
  if (num_segments && *num_segments < 0) {
    fail<ValueError>("num_segments is ", *num_segments, "; it must be 0 or more");
  }
  const auto* plan = std::get_if<Plan>(&ids);
  if (plan == nullptr) return num_segments;
  if (num_segments && *num_segments != plan->num_segments()) {
    fail<ValueError>("num_segments is ", *num_segments, " but the Plan has ", plan->num_segments(),
                     " segments; leave it out, or make another Plan");
  }
  return plan->num_segments();
}

SegmentKeys::SegmentKeys(const Call& call, const SegmentIds& ids,
                         std::optional<int64_t> num_segments, const IdRule& rule,
                         const char* argument)
    : backend_(call.backend()) {
  num_segments = known_segments(ids, num_segments);
  if (const auto* plan = std::get_if<Plan>(&ids)) {
    groups_ = &PlanAccess::groups(*plan);
  } else {
    ids_ = flat_ids(argument, std::get<Tensor>(ids), rule);
  }
  if (!num_segments) {
    ids_.rule.limit = highest<int64_t>();
    const Survey survey = backend_.survey(ids_);
    num_segments = survey.largest_key + 1;
    ids_.are_checked = true;
    ids_.are_sorted = survey.are_sorted;
  }
  ids_.rule.limit = *num_segments;
}

Tensor SegmentKeys::apply_rows(const Tensor& rows, int64_t length, Invalid invalid,
                               const char* argument) {
  const Ids checked = flat_ids(argument, rows, rule_for(invalid, length));
  if (!backend_.may_be_out_of_range(checked)) return checked.values;

  const Tensor keys = backend_.locate(as_they_are());
  backend_.drop_with_rows(keys, checked);
  use_keys(keys);
  if (invalid == Invalid::Drop) groups_ = nullptr;
  return checked.values;
}

void SegmentKeys::forget_empty_segments() {
  if (num_segments() <= (groups_ != nullptr ? groups_->size : ids_.values.size())) return;
  if (!backend_.can_wait()) return;
  own_groups_ = backend_.group(ids(), GroupLayout::Compact);
  own_groups_.keys = {};
  groups_ = &own_groups_;
  ids_.values = {};
  ids_.rule.limit = own_groups_.count();
}

const Ids& SegmentKeys::ids() {
  if (!ids_.values.has_storage()) use_keys(backend_.locate(*groups_));
  return ids_;
}

const Groups& SegmentKeys::groups() {
  if (groups_ == nullptr) {
    own_groups_ = backend_.group(ids_, GroupLayout::Any);
    groups_ = &own_groups_;
  }
  return *groups_;
}

void SegmentKeys::use_keys(const Tensor& keys) {
  ids_ = {keys, rule_for(Invalid::Drop, num_segments()), ids_.label};
}

}  // namespace keyfold
