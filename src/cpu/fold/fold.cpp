// The fold's entry: describe the problem, ask choose.h for a strategy, and run it.
#include "cpu/fold/fold.h"

#include <utility>

#include "core/arrays/layout.h"
#include "cpu/fold/elements.h"
#include "cpu/fold/grouped.h"
#include "cpu/fold/matches.h"
#include "cpu/fold/panels.h"
#include "cpu/fold/plain_loop.h"
#include "cpu/fold/scalar_products.h"
#include "cpu/fold/table_strategies.h"
#include "cpu/fold/table_terms.h"
#include "cpu/kernels.h"
#include "cpu/keys/renumber.h"
#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

thread_local std::optional<Strategy> forced;
thread_local Strategy last = Strategy::Grouped;

class FoldRunner {
 public:
  FoldRunner(const Fold& fold, Keys keys)
      : fold_(fold),
        keys_(keys),
        groups_(keys.as<Groups>()),
        elements_(fold.start.has_storage() && has_element_loop(fold.out.dtype())
                      ? find_elements(keys, fold.values, fold.out)
                      : std::nullopt),
        out_is_zero_(fold.out_is_new && !fold.out_is_recycled && !fold.start.has_storage() &&
                     allocates_zeros(fold.out.size() * itemsize(fold.out.dtype()))),
        problem_(describe()) {}

  const FoldProblem& problem() const { return problem_; }

  Strategy run() {
    for (;;) {
      const FoldChoice choice = choose();
      if (attempt(choice)) return choice.strategy;
      problem_.declined.set(static_cast<size_t>(choice.strategy));
    }
  }

 private:
  CellKernel kernel(bool prefetches_cells) const {
    return cell_kernel(fold_.combine, fold_.accumulator, fold_.out.shape()[2], prefetches_cells);
  }

  FoldProblem describe() const {
    const Shape& shape = fold_.out.shape();
    const bool has_ids = groups_ == nullptr || (groups_->position_keys.has_storage() &&
                                                !fold_.grouped_rows.has_storage());
    const Strides& strides = fold_.values.strides();
    const bool has_slices_apart = shape[0] == 1 || std::abs(strides[0]) > std::abs(strides[1]);
    const bool is_vector =
        has_ids && has_slices_apart && fold_.out.size() > 0 && fold_.values.size() > 0;
    const bool matches = fold_.term == Term::MatchPosition && !fold_.has_gaps();
    const CellKernel cells = is_vector && !matches ? kernel(false) : CellKernel();
    return {.ids = fold_.rows.has_storage() ? fold_.rows.size() : fold_.values.shape()[1],
            .keys = shape[1],
            .slices = shape[0],
            .row_bytes = shape[2] * itemsize(matches ? fold_.center.dtype() : fold_.accumulator),
            .is_planned = groups_ != nullptr,
            .fits_table = matches ? is_vector : cells.run != nullptr,
            .counts = cells.counts,
            .averages = fold_.averages,
            .has_terms = !takes_plain_values(fold_),
            .matches = matches,
            .has_plain_loop = has_plain_loop(fold_),
            .out_is_new = fold_.out_is_new,
            .folds_in_place = can_fold_in_place(fold_),
            .panel_rows = can_fold_panels(fold_) ? fold_.values.shape()[1] : 0,
            .element_lines = elements_ ? elements_->lines() : 0};
  }

  /// Tuples are located only if a strategy asks, which the elementwise loop does not.
  const Ids& ids() {
    if (const Ids* given = keys_.as<Ids>()) return *given;
    if (!own_ids_) {
      own_ids_ = groups_ != nullptr
                     ? Ids{groups_->position_keys, {.limit = problem_.keys, .drop_above = true}}
                     : backend().ids_of(keys_, problem_.keys);
    }
    return *own_ids_;
  }

  void take_sample(int64_t size) {
    if (size > sample_.size()) sample_ = KeySample(ids(), size);
  }

  FoldChoice choose() {
    const Machine machine = this_machine();
    if (forced) {
      if (problem_.fits_table) take_sample(std::min(problem_.ids, tuning::kUsualSample));
      if (const auto choice = insist_on(*forced, problem_, sample_, machine)) return *choice;
    }
    take_sample(sample_size(problem_, machine));
    return choose_fold(problem_, sample_, machine);
  }

  /// False if the strategy declines. Nothing that a user sees has changed then.
  bool attempt(const FoldChoice& choice) {
    switch (choice.strategy) {
      case Strategy::Grouped: by_groups(fold_grouped); break;
      case Strategy::Panels:
        by_groups([&](const auto&... arguments) { fold_panels(arguments..., choice.panel_bytes); });
        break;
      case Strategy::Serial: fold_serially(table_fold(choice)); break;
      case Strategy::Windows:
        return try_windows(table_fold(choice), sample_.keys(), choice.window_keys);
      case Strategy::Merge: fold_and_merge(table_fold(choice)); break;
      case Strategy::Shares: return try_shares(table_fold(choice), choice.most_deferred);
      case Strategy::KeyRanges:
        fold_key_ranges(table_fold(choice, with_scalar_products_made(fold_)), sample_.keys());
        break;
      case Strategy::Partition:
        fold_partitioned(table_fold(choice), sample_.hot_keys(choice.workers));
        break;
      case Strategy::Matches: fold_matches(fold_, ids(), choice.workers); break;
      case Strategy::Renumbered: return try_renumbered();
      case Strategy::Slices: by_slices(); break;
      case Strategy::PlainLoop: return try_plain_loop(fold_, keys_);
      case Strategy::Elementwise: return elements_ && try_fold_elements(*elements_, fold_);
    }
    return true;
  }

  /// Whether `out` already holds the results of keys that do not occur. At most `keys` do.
  bool prepare_for(int64_t keys) const {
    if (fold_.start.has_storage()) return same_view(fold_.start, fold_.out);
    if (!out_is_zero_ || !fold_.fill.is_zero()) return false;
    const Shape& shape = fold_.out.shape();
    expect_writes(fold_.out, shape[0] * keys, shape[2] * itemsize(fold_.out.dtype()));
    return true;
  }

  bool try_renumbered() {
    try {
      if (try_with(guess_low_keys(ids(), sample_))) return true;
    } catch (const IndexError&) {  // NOLINT(bugprone-empty-catch): a bad id is met again below.
    }
    return try_with(try_renumber(ids()));
  }

  bool try_with(const std::optional<Renumbered>& renumbered) {
    if (!renumbered) return false;
    const Shape& shape = fold_.out.shape();
    const Shape small_shape = {shape[0], renumbered->ids.rule.limit, shape[2]};
    Fold small = fold_;
    for (Tensor* by_key : {&small.start, &small.center}) {
      if (!by_key->has_storage()) continue;
      const Tensor whole =
          std::exchange(*by_key, backend().allocate_with_spare(small_shape, by_key->dtype()));
      gather(whole, renumbered->keys, *by_key);
    }
    small.out = allocate(small_shape, fold_.out.dtype());
    small.out_is_new = true;
    FoldRunner runner(small, renumbered->ids);
    runner.problem_.declined.set(static_cast<size_t>(Strategy::Renumbered));
    runner.run();
    if (!prepare_for(small_shape[1])) write_absent_keys(fold_);
    assign({small.out, fold_.out, fold_.out}, renumbered->keys);
    return true;
  }

  template <class Run>
  void by_groups(Run run) {
    const bool absent_keys_are_done = prepare_for(problem_.ids);
    if (groups_ != nullptr) return run(fold_, *groups_, absent_keys_are_done);
    run(fold_, group(ids(), GroupLayout::Any), absent_keys_are_done);
  }

  /// With fewer slices than threads, each slice has all the threads in turn.
  void by_slices() {
    const Keys keys = groups_ != nullptr ? keys_ : Keys(ids());
    const int threads = available_threads();
    parallel_tasks(problem_.slices >= threads ? threads : 1, problem_.slices,
                   [&](int, int64_t outer) {
                     Fold slice = fold_;
                     for (Tensor* part : slice.operands()) {
                       if (part->has_storage()) *part = narrow(*part, 0, outer, 1);
                     }
                     slice.out_is_new = false;
                     FoldRunner(slice, keys).run();
                   });
  }

  TableFold table_fold(const FoldChoice& choice) { return table_fold(choice, fold_); }

  TableFold table_fold(const FoldChoice& choice, const Fold& fold) {
    return {fold,           ids(),        kernel(choice.prefetches_cells),
            choice.workers, out_is_zero_, choice.bypasses_l3};
  }

  const Fold& fold_;
  Keys keys_;
  const Groups* groups_;
  std::optional<Elements> elements_;
  bool out_is_zero_;
  FoldProblem problem_;
  std::optional<Ids> own_ids_;
  KeySample sample_;
};

/// Whether the values are rows after all, whose columns the user's transpose made the outer axis.
bool is_transposed(const Fold& fold) {
  const Shape& shape = fold.values.shape();
  return shape[0] > 1 && shape[2] == 1 && !fold.center.has_storage() &&
         fold.values.strides()[0] == itemsize(fold.values.dtype());
}

}  // namespace

void fold(const Fold& fold, Keys keys) {
  last = is_transposed(fold) ? FoldRunner(with_swapped_axes(fold), keys).run()
                             : FoldRunner(fold, keys).run();
}

bool shares_groups(const Fold& fold, const Ids& ids) {
  FoldProblem second = FoldRunner(fold, ids).problem();
  second.has_terms = true;
  if (suits_slices(second, this_machine())) return false;
  return !suits_table(second, this_machine()) && !may_renumber(second.ids, second.keys);
}

void force_strategy(std::optional<Strategy> strategy) { forced = strategy; }

Strategy last_strategy() { return last; }

}  // namespace keyfold::cpu
