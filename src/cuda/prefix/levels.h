// The upper levels (core/reductions/prefix.h) of every column, in device memory.
//
// Units are counted from the start of their run, so they lie anywhere. But a whole unit of level k
// holds exactly one multiple of span_of(k), which names its slot: the tables need no search, and
// their size does not depend on the ids.
#pragma once

#include "core/reductions/prefix.h"
#include "cuda/runtime/launch.h"

namespace keyfold::cuda {

inline constexpr int kDeepestLevel = 4;

/// The unit that holds a slot's position. The run may end before the unit does.
struct Unit {
  int64_t run_begin;
  int64_t index;  ///< Within the run.
};

struct Runs {
  int64_t length = 0;
  /// Where the run that holds position 256 i begins. Null if there is only one run.
  const int64_t* begins = nullptr;

  KEYFOLD_PORTABLE int64_t slots(int level) const { return slot_from(level, length); }

  /// The slot of the unit that begins at `position`.
  KEYFOLD_PORTABLE static int64_t slot_from(int level, int64_t position) {
    return (position + span_of(level) - 1) >> (8 * level);
  }

  __device__ Unit unit(int level, int64_t slot) const {
    const int64_t run_begin = begins == nullptr ? 0 : begins[slot * span_of(level - 1)];
    return {run_begin, (slot * span_of(level) - run_begin) >> (8 * level)};
  }

  /// Where the block of a slot begins; past the last slot, the end.
  __device__ int64_t cut(int64_t slot) const {
    if (slot == slots(1)) return length;
    const Unit block = unit(1, slot);
    return block.run_begin + block.index * kBlock;
  }
};

/// An entry is first its unit's total, and then the level's loop up to and including that unit. A
/// run's first entry stays the bare total, which an exclusive scan needs.
template <class Op>
struct LevelTables {
  using Value = typename Op::Value;

  Runs runs;
  int64_t columns = 0;
  int depth = 0;
  Value* tables[kDeepestLevel] = {};

  __device__ Value& at(int level, int64_t slot, int64_t column) const {
    return tables[level - 1][slot * columns + column];
  }

  /// A level's loop after `done` positions of a run.
  __device__ __noinline__ Value loop(int level, int64_t run_begin, int64_t done,
                                     int64_t column) const {
    const int64_t units = done >> (8 * level);
    if (units % kBlock == 0) return Op::identity();
    const Value entry = at(level, Runs::slot_from(level, run_begin) + units - 1, column);
    return units == 1 ? Op::apply(Op::identity(), entry) : entry;
  }

  /// The fold of a run's first `blocks` blocks, of which there is at least one.
  __device__ Value fold(int64_t run_begin, int64_t blocks, int64_t column) const {
    const int64_t last = blocks * kBlock - 1;
    Value value = at(1, Runs::slot_from(1, run_begin) + blocks - 1, column);
    for (int level = 2; level <= depth_at(last); ++level) {
      value = Op::apply(loop(level, run_begin, last, column), value);
    }
    return value;
  }
};

/// The thread of every 256th unit of a run loops over the totals from there, and hands theirs up.
template <class Op>
struct LoopOverTotals {
  using Value = typename Op::Value;
  /// Loads that are under way together.
  static constexpr int kBatch = 64 / sizeof(Value);

  LevelTables<Op> levels;
  int level;

  __device__ void operator()(int64_t index) const {
    const int64_t slot = index / levels.columns;
    const int64_t column = index % levels.columns;
    const Unit first = levels.runs.unit(level, slot);
    if (first.index % kBlock != 0) return;

    const int count = units_from(slot, first.run_begin);
    Value running = Op::identity();
    for (int done = 0; done < count; done += kBatch) {
      Value totals[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        totals[i] = done + i < count ? levels.at(level, slot + done + i, column) : Value{};
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (done + i >= count) continue;
        running = Op::apply(running, totals[i]);
        if (first.index + done + i > 0) levels.at(level, slot + done + i, column) = running;
      }
    }

    const int64_t above = Runs::slot_from(1, slot);
    if (level < levels.depth && above < levels.runs.slots(level + 1) &&
        levels.runs.unit(level + 1, above).run_begin == first.run_begin) {
      levels.at(level + 1, above, column) = running;
    }
  }

  /// How many of the 256 slots from this one belong to its run.
  __device__ int units_from(int64_t slot, int64_t run_begin) const {
    int last = 0;
    for (int step = kBlock / 2; step > 0; step /= 2) {
      const int64_t probe = slot + last + step;
      if (probe < levels.runs.slots(level) &&
          levels.runs.unit(level, probe).run_begin == run_begin) {
        last += step;
      }
    }
    return last + 1;
  }
};

/// Calls pass<false>(levels) for the blocks' totals, and then pass<true>(levels) for the results.
template <class Op, class Pass>
void scan_in_two_passes(const Queue& queue, const Runs& runs, int64_t columns, const Pass& pass) {
  LevelTables<Op> levels = {runs, columns, depth_at(runs.length - 1)};
  int64_t entries = 0;
  for (int level = 1; level <= levels.depth; ++level) entries += runs.slots(level) * columns;
  const auto memory = entries > 0 ? queue.scratch<typename Op::Value>(entries) : nullptr;
  auto* table = memory.get();
  for (int level = 1; level <= levels.depth; ++level) {
    levels.tables[level - 1] = table;
    table += runs.slots(level) * columns;
  }

  if (levels.depth > 0) pass.template operator()<false>(levels);
  for (int level = 1; level <= levels.depth; ++level) {
    for_each(queue, runs.slots(level) * columns, LoopOverTotals<Op>{levels, level});
  }
  pass.template operator()<true>(levels);
}

}  // namespace keyfold::cuda
