// The three forms in which kernels get each position's key.
#pragma once

#include <optional>
#include <variant>

#include "core/arrays/ids.h"

namespace keyfold {

/// Positions 0 to size - 1, sorted stably by key.
struct Groups {
  int64_t size = 0;  ///< Dropped positions included.
  Tensor offsets;    ///< Int64: group g is order[offsets[g]] to order[offsets[g + 1] - 1].
  Tensor order;      ///< UInt32 or Int64, dropped positions last. No storage: already in order.
  Tensor keys;       ///< Int64, ascending: each group's key. No storage: group g has key g.
  /// Optional, for the back end's own use: each position's key, or count() if it is dropped.
  Tensor position_keys;
  std::optional<int64_t> longest;  ///< No group has more positions.

  int64_t count() const { return offsets.size() - 1; }
};

enum class GroupLayout : uint8_t {
  Any,      ///< The back end's choice.
  Kept,     ///< The same, for groups that will serve many folds.
  Compact,  ///< Only the keys that occur, in memory that does not depend on the rule's limit.
};

/// Index tuples that name places in a row-major array. A tuple's key is the sum of each entry
/// times its scale, plus each of the tuple's own coordinates times its position scale.
struct Tuples {
  Tensor indices;  ///< (..., k), of any integer type and strides; k may be 0.
  Shape limits;    ///< k of them, each in place of rule.limit.
  Shape scales;
  Shape position_scales;  ///< One for each axis of `indices` but the last.
  IdRule rule;
  IdLabel label;
  int64_t base = 0;  ///< Added first, so that negative scales take no sum below 0.
};

/// Refers to Ids, Tuples or Groups, which must outlive it.
class Keys {
 public:
  Keys(const Ids& ids) : form_(&ids) {}
  Keys(const Tuples& tuples) : form_(&tuples) {}
  Keys(const Groups& groups) : form_(&groups) {}

  /// Null if they have another form.
  template <class Form>
  const Form* as() const {
    const auto* found = std::get_if<const Form*>(&form_);
    return found != nullptr ? *found : nullptr;
  }

 private:
  std::variant<const Ids*, const Tuples*, const Groups*> form_;
};

/// Each id as a tuple of one entry.
inline Tuples tuples_of(const Ids& ids) {
  return {.indices = ids.values.view({ids.values.size(), 1}, {ids.values.strides()[0], 0}),
          .limits = {ids.rule.limit},
          .scales = {1},
          .position_scales = {0},
          .rule = ids.rule,
          .label = ids.label};
}

}  // namespace keyfold
