// A fold as a launch for each level of the order's tree.
#include "core/arrays/layout.h"
#include "cuda/fold/launch.h"
#include "cuda/fold/unordered.h"
#include "cuda/kernels.h"
#include "cuda/keys/survey.h"
#include "cuda/runtime/speculation.h"

namespace keyfold::cuda {
namespace {

FoldLevel first_level(const Queue& queue, const Fold& fold, const Groups& groups) {
  const int64_t inner = fold.out.shape()[2];
  const int64_t heads = fold.weights.has_storage() ? fold.weights.shape()[1] : 1;
  // A Plan's rows stand in the groups' order too, which spares reading each at its position.
  const bool has_grouped_rows = fold.grouped_rows.has_storage();
  const bool needs_positions =
      !has_grouped_rows || fold.weights.has_storage() || takes_positions(fold.term);
  const Tensor& rows = has_grouped_rows ? fold.grouped_rows : fold.rows;
  queue.use(rows);
  return {.tree = TreeLevel::of(groups),
          .source = {Cube(fold.values), needs_positions ? Integers(groups.order) : Integers(),
                     Integers(rows), has_grouped_rows, fold.weights.data(), heads, inner / heads,
                     fold.term, Cube(fold.start), Cube(fold.where), fold.skips_nan, fold.paired},
          .result = {.keys = Integers(groups.keys),
                     .center = Cube(fold.center),
                     .out = Cube(fold.out),
                     .fill = Filler(fold.fill, fold.out.dtype()),
                     .averages = fold.averages,
                     .correction = fold.correction,
                     .finish = fold.finish,
                     .in_place = fold.start.has_storage() && same_view(fold.start, fold.out)},
          .outer = fold.out.shape()[0],
          .inner = inner,
          .gate = Speculation::gate(queue)};
}

bool is_marked(const Fold& fold) { return fold.has_gaps() || fold.paired || is_mark(fold.term); }

/// Runs `level` and those above it.
void fold_levels(const Queue& queue, const Fold& fold, FoldLevel level) {
  const int64_t slots = level.tree.slots();
  Tensor block_sums;
  Scratch<int64_t> first_blocks;
  if (slots > 0) {
    block_sums = queue.temporary({level.outer, slots, level.inner}, fold.accumulator);
    first_blocks = queue.scratch<int64_t>(slots);
  }
  level.block_sums = block_sums.data();
  level.first_blocks = first_blocks.get();
  if (level.tree.level == 0 && is_marked(fold)) {
    launch_marked_fold(queue, fold, level);
  } else if (level.tree.level > 0 || !launch_float_fold(queue, fold, level)) {
    launch_general_fold(queue, fold, level);
  }
  if (slots == 0) return;
  level.tree = level.tree.above();
  level.source = {.values = Cube(block_sums)};
  level.first_blocks_below = first_blocks.get();
  fold_levels(queue, fold, level);
}

/// Gives every key the result of one that never occurs.
void write_absent_keys(const Queue& queue, const Fold& fold) {
  const Tensor& out = fold.out;
  if (fold.start.has_storage()) return copy(queue, fold.start, out);
  if (out.is_contiguous()) return fill(queue, out, fold.fill);
  const Tensor element = queue.temporary({}, out.dtype());
  fill(queue, element, fold.fill);
  copy(queue, element.view(out.shape(), {0, 0, 0}), out);
}

void fold_groups(const Queue& queue, const Fold& fold, const Groups& groups) {
  if (fold.out.size() == 0) return;
  if (groups.keys.has_storage()) write_absent_keys(queue, fold);
  if (groups.count() > 0) fold_levels(queue, fold, first_level(queue, fold, groups));
}

/// Scalars ride through the sort in place of their positions: fetching them afterwards would read
/// a whole memory sector for each.
bool rides_with_keys(const Fold& fold, const Ids& ids) {
  return fold.values.shape() == Shape{1, ids.values.size(), 1} && itemsize(fold.accumulator) == 4 &&
         !fold.rows.has_storage() && !fold.weights.has_storage() && !fold.where.has_storage() &&
         sorts_narrow(ids);
}

void fold_scalars(const Queue& queue, Fold fold, const Ids& ids) {
  Tensor payload = fold.values;
  if (payload.dtype() != fold.accumulator || !payload.is_contiguous()) {
    payload = queue.temporary(fold.values.shape(), fold.accumulator);
    copy(queue, fold.values, payload);
  }
  const Pairs sorted = sort_values_by_key(queue, ids, payload);
  fold.values = sorted.payload;
  fold_groups(queue, fold, groups_of_sorted(queue, ids, sorted.keys));
}

}  // namespace

void fold(const Queue& queue, const Fold& fold, const Groups& groups) {
  use_groups(queue, groups);
  fold_groups(queue, fold, groups);
}

void fold_ids(const Queue& queue, const Fold& fold, const Ids& ids) {
  if (try_fold_unordered(queue, fold, ids)) return;
  if (fits_one_launch(ids)) {
    return fold_groups(queue, fold, group_in_one_launch(queue, ids, Lifetime::Call));
  }
  if (take_as_sorted(queue, ids)) {
    return fold_groups(queue, fold, groups_of_sorted(queue, ids, ids.values));
  }
  if (rides_with_keys(fold, ids)) return fold_scalars(queue, fold, ids);
  const Pairs sorted = sort_by_key(queue, ids, Lifetime::Call);
  Groups groups = groups_of_sorted(queue, ids, sorted.keys);
  groups.order = sorted.payload;
  fold_groups(queue, fold, groups);
}

}  // namespace keyfold::cuda
