// Segment ids in either form, on their way to the kernels.
#pragma once

#include <optional>

#include "core/backend.h"
#include "keyfold/plan.h"
#include "ops/call.h"

namespace keyfold {

/// The rule that drops or rejects every id outside [0, limit).
IdRule rule_for(Invalid invalid, int64_t limit = 0);

/// An array of indices of any rank, as the vector that kernels take.
Ids flat_ids(const char* argument, const Tensor& ids, const IdRule& rule);

/// The Spec of the ids, after checking that they can take part in `call`.
Spec checked_spec(const Call& call, const SegmentIds& ids, const char* argument = "ids");

/// The number of segments, if the argument or a Plan gives it.
std::optional<int64_t> known_segments(const SegmentIds& ids, std::optional<int64_t> num_segments);

class SegmentKeys {
 public:
  /// `rule` says what is dropped; its limit is set here. `ids` must outlive this object.
  SegmentKeys(const Call& call, const SegmentIds& ids, std::optional<int64_t> num_segments,
              const IdRule& rule, const char* argument = "ids");

  int64_t num_segments() const { return ids_.rule.limit; }

  /// Checks `rows` against an axis of that length, and drops the positions of dropped rows.
  /// Returns the rows as a vector.
  Tensor apply_rows(const Tensor& rows, int64_t length, Invalid invalid,
                    const char* argument = "rows");

  /// If there are more segments than ids, numbers those that occur from 0 and forgets the others.
  void forget_empty_segments();

  /// Says that several folds will follow.
  void expect_folds() { ids_.counted = std::make_shared<Tensor>(); }

  /// Each is made from the other when first asked for.
  const Ids& ids();
  const Groups& groups();

  /// The groups if they exist, and otherwise the ids.
  Keys as_they_are() const { return groups_ != nullptr ? Keys(*groups_) : Keys(ids_); }

  /// The ids if they exist, and otherwise the groups.
  Keys by_position() const { return ids_.values.has_storage() ? Keys(ids_) : Keys(*groups_); }

  /// The user's memory that a kernel reads, if any.
  const Tensor& borrowed() const { return ids_.values; }

 private:
  /// Takes Int64 keys that are already checked in place of the ids.
  void use_keys(const Tensor& keys);

  const Backend& backend_;
  Ids ids_;
  const Groups* groups_ = nullptr;
  Groups own_groups_;
};

}  // namespace keyfold
