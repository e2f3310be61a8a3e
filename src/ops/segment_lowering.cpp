#include "ops/segment_lowering.h"

#include "core/arrays/layout.h"
#include "ops/gather.h"
#include "ops/primitives.h"
#include "ops/rules.h"

namespace keyfold {
namespace {

/// Up to here, a float32 sum of ones is exact.
constexpr int64_t kMostCountedInFloat32 = int64_t{1} << 24;

void follow(const ReductionRule& rule, Fold& fold) {
  fold.term = rule.term;
  fold.combine = *rule.combine;
  fold.averages = rule.averages;
  fold.finish = rule.finish;
}

/// A plain sum of the same contributions.
Fold with_same_values(const Fold& fold) {
  return {.values = fold.values,
          .rows = fold.rows,
          .grouped_rows = fold.grouped_rows,
          .skips_nan = fold.skips_nan,
          .where = fold.where};
}

Tensor flat(const Tensor& tensor) { return tensor.reshape({tensor.size()}); }

/// A number for each key, as a vector with one for each element of the result.
Tensor for_all_columns(const Tensor& by_key, const Shape& shape) {
  return flat(broadcast(by_key.reshape({shape[1], 1}), shape));
}

int64_t position_of_nothing(Combine combine) {
  return combine == Combine::Min ? highest<int64_t>() : lowest<int64_t>();
}

/// Whether folding only gaps gives the rule's own fill.
bool fills_by_itself(const ReductionRule& rule) {
  return !rule.averages && (!is_extreme(*rule.combine) || rule.result == ResultType::Truth);
}

}  // namespace

Tensor Lowering::intermediate(Fold fold) {
  fold.out = backend_.allocate_with_spare(folded_shape(fold.values), fold.accumulator);
  fold.out_is_new = fold.out_is_recycled = true;
  const Ids* ids = keys_.as_they_are().as<Ids>();
  const bool by_ids = ids != nullptr && !backend_.shares_groups(fold, *ids);
  backend_.fold(fold, by_ids ? Keys(*ids) : keys_.groups());
  return fold.out;
}

void Lowering::prepare(const ReductionRule& rule, DType result, Fold& fold) {
  const DType values = value_dtype(rule, fold.values.dtype());
  follow(rule, fold);
  fold.accumulator =
      is_mark(rule.term) ? DType::Int64 : accumulator_for(values, result, fold.combine);
  if (!rule.center) return;
  keys_.expect_folds();
  Fold center = with_same_values(fold);
  follow(rule_of(*rule.center), center);
  center.accumulator =
      is_mark(rule.term) ? accumulator_for(values, values, center.combine) : fold.accumulator;
  if (!center.averages || !center.has_gaps()) {
    fold.center = intermediate(center);
    return;
  }
  const Settle means = sums_of(center, false);
  fold.center = backend_.allocate_with_spare(folded_shape(fold.values), center.accumulator);
  settle(means, fold.center);
}

Tensor Lowering::counts_for(const Fold& fold) {
  if (counts_.has_storage()) return counts_;
  if (fold.has_gaps()) {
    Fold ones = with_same_values(fold);
    ones.term = Term::One;
    ones.accumulator = DType::Int64;
    return counts_ = flat(intermediate(ones));
  }
  const Tensor sizes = backend_.allocate({keys_.num_segments()}, DType::Int64);
  backend_.count(keys_.as_they_are(), sizes);
  return counts_ = for_all_columns(sizes, folded_shape(fold.values));
}

/// The totals of a fold that averages, and what divides them: in one pass, where they pair.
Settle Lowering::sums_of(Fold fold, bool by_weights) {
  Settle sums = {.averages = !by_weights};
  fold.averages = false;
  fold.correction = 0;
  fold.finish = Finish::None;
  fold.fill = {};
  const DType real = real_part(fold.accumulator);
  const int64_t positions = fold.rows.has_storage() ? fold.rows.size() : fold.values.shape()[1];
  const bool can_count = !counts_.has_storage() && !fold.weights.has_storage() &&
                         (real == DType::Float64 || positions <= kMostCountedInFloat32);
  const bool pairs = fold.accumulator == real && (by_weights || can_count);
  if (pairs) {
    fold.accumulator = real == DType::Float64 ? DType::Complex128 : DType::Complex64;
    fold.paired = true;
    const Tensor both = flat(intermediate(fold));
    sums.totals = part_of_each(both, 0, real);
    (by_weights ? sums.divisors : counts_) = part_of_each(both, itemsize(real), real);
  } else {
    sums.totals = flat(intermediate(fold));
  }
  if (!by_weights) sums.counts = counts_for(fold);
  return sums;
}

/// The values at the positions that `fold` finds.
Settle Lowering::picks_of(const Fold& fold) {
  const Shape shape = folded_shape(fold.values);
  const int64_t nothing = position_of_nothing(fold.combine);
  // Without gaps, all columns have the positions of the first.
  const bool is_shared = !fold.has_gaps() && fold.values.size() > 0;
  Fold search = fold;
  search.fill = Element::of(nothing);
  if (is_shared) search.values = narrow(narrow(fold.values, 0, 0, 1), 2, 0, 1);
  const Tensor positions = flat(intermediate(search));
  const Tensor rows = fold.rows.has_storage() ? take(fold.rows, positions, 0) : positions;
  const Tensor picked = backend_.allocate_recycled(shape, fold.values.dtype());
  if (is_shared) {
    take(fold.values, rows, 1, picked);
  } else if (picked.size() > 0) {
    gather_elements_into(fold.values, rows.reshape(shape), {1, Invalid::Drop}, picked);
  }
  // A gather gives 0 where there is nothing, unless a row stood in between.
  if (fold.fill.is_zero() && !fold.rows.has_storage()) return {.totals = flat(picked)};
  return {.totals = flat(picked),
          .counts = is_shared ? for_all_columns(positions, shape) : positions,
          .nothing = nothing};
}

void Lowering::settle(Settle settle, const Tensor& out) const {
  const Tensor target = out.is_contiguous() ? out : backend_.allocate(out.shape(), out.dtype());
  settle.out = flat(target);
  backend_.settle(settle);
  if (!out.is_contiguous()) backend_.copy(target, out);
}

void Lowering::run(const ReductionRule& rule, const Fold& fold, bool is_usual) {
  const bool by_weights = rule.by_weights && fold.weights.has_storage();
  Settle parts;
  if (rule.picks) {
    parts = picks_of(fold);
  } else if (rule.term == Term::One) {
    parts.totals = parts.counts = counts_for(fold);
  } else if (by_weights || (rule.averages && fold.has_gaps())) {
    parts = sums_of(fold, by_weights);
    if (by_weights && !is_usual) parts.counts = counts_for(fold);
  } else if (!fold.has_gaps() || (is_usual && fills_by_itself(rule))) {
    return backend_.fold(fold, keys_.as_they_are());
  } else {
    const bool has_positions = rule.result == ResultType::Position;
    Fold unfinished = fold;
    unfinished.finish = Finish::None;
    parts.nothing = has_positions ? position_of_nothing(fold.combine) : 0;
    unfinished.fill = Element::of(parts.nothing);
    parts.totals = flat(intermediate(unfinished));
    parts.counts = has_positions ? parts.totals : counts_for(fold);
  }
  parts.correction = fold.correction;
  parts.finish = fold.finish;
  if (fold.center.has_storage()) parts.center = flat(fold.center);
  parts.fill = fold.fill;
  settle(parts, fold.out);
}

}  // namespace keyfold
