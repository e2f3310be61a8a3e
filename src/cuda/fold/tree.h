// Which block of which group a thread folds, worked out from the offsets alone, so that the host
// never has to learn how long the groups are.
//
// Level 0 folds contributions, level 1 their block sums, and so on. A group of more than kBlock
// entries, starting at entry s, keeps its block sums for the next level from slot s / (kBlock / 2)
// on. Since such a group has at most one block for each kBlock / 2 entries, it ends before the slot
// where the next group would start.
#pragma once

#include "core/reductions/combine.h"
#include "cuda/keys/group.h"

namespace keyfold::cuda {

inline constexpr int kBlockBits = 8;
inline constexpr int kSlotBits = kBlockBits - 1;
static_assert(kBlock == 1 << kBlockBits);

inline constexpr int64_t kNoGroup = -1;

/// Entries [begin, end) of a level: one block of a long group, or all of a short one.
struct Span {
  int64_t group = kNoGroup;
  int64_t begin = 0;
  int64_t end = 0;
  int64_t contributions = 0;  ///< Of the whole group, at level 0.
  bool is_first = false;
};

struct TreeLevel {
  const int64_t* offsets = nullptr;
  int64_t groups = 0;
  int level = 0;
  int64_t longest = 0;  ///< No group has more entries at this level.
  int64_t entries = 0;  ///< Contributions, or the slots of the level below.

  static TreeLevel of(const Groups& groups) {
    return {groups.offsets.data_as<int64_t>(), groups.count(), 0,
            groups.longest.value_or(groups.size), groups.size};
  }
  TreeLevel above() const {
    return {offsets, groups, level + 1, ceil_div(longest, kBlock), slots()};
  }

  /// How many block sums this level may make.
  KEYFOLD_PORTABLE int64_t slots() const { return longest > kBlock ? entries >> kSlotBits : 0; }
  /// Where short groups are looked for: among all groups, or at each slot of the level below.
  KEYFOLD_PORTABLE int64_t candidates() const { return level == 0 ? groups : entries; }

  __device__ Span whole(int64_t group) const {
    const int64_t contributions = offsets[group + 1] - offsets[group];
    const int64_t begin = offsets[group] >> (kSlotBits * level);
    const int64_t length = ((contributions - 1) >> (kBlockBits * level)) + 1;
    return {group, begin, begin + length, contributions, true};
  }

  /// The group, if it ends at this level.
  __device__ Span if_short(int64_t group) const {
    if (group == kNoGroup) return {};
    const Span span = whole(group);
    return span.end - span.begin <= kBlock ? span : Span{};
  }

  /// The block whose sum goes to `slot`, if there is one.
  __device__ Span block_for(int64_t slot) const {
    const int shift = kSlotBits * (level + 1);
    const int64_t after =
        first_where(groups, [&](int64_t g) { return offsets[g] >> shift > slot; });
    if (after == 0) return {};
    const Span group = whole(after - 1);
    const int64_t begin = group.begin + (slot - (group.begin >> kSlotBits)) * kBlock;
    if (group.end - group.begin <= kBlock || begin >= group.end) return {};
    return {group.group, begin, minimum(begin + kBlock, group.end), group.contributions,
            begin == group.begin};
  }
};

}  // namespace keyfold::cuda
