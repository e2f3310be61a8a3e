#include "cpu/fold/choose.h"

#include <algorithm>

#include "cpu/fold/table_cells.h"
#include "cpu/keys/reader.h"
#include "cpu/keys/renumber.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

using namespace tuning;

int64_t part_of(int64_t whole, double part) {
  return static_cast<int64_t>(static_cast<double>(whole) * part);
}

bool has_declined(const FoldProblem& problem, Strategy strategy) {
  return problem.declined[static_cast<size_t>(strategy)];
}

/// Whether cells can count every value, and a deferred one's position fits in a word.
bool has_short_counts(const FoldProblem& problem) { return problem.ids <= highest<int32_t>(); }

bool can_use_table(const FoldProblem& problem) {
  return problem.fits_table && problem.slices == 1 && problem.keys <= highest<int32_t>() &&
         (has_short_counts(problem) || !problem.averages);
}

/// Whether the strategy gives the right result. This says nothing of speed.
bool can_run(Strategy strategy, const FoldProblem& problem, const KeySample& sample) {
  if (has_declined(problem, strategy)) return false;
  const bool table = can_use_table(problem) && !problem.matches;
  const bool can_cut_keys = table && !sample.keys().empty();
  switch (strategy) {
    case Strategy::Grouped: return true;
    case Strategy::Panels: return problem.panel_rows > 0;
    case Strategy::Serial: return table;
    case Strategy::Windows: return can_cut_keys && problem.out_is_new;
    case Strategy::Merge: return table && !problem.counts;
    case Strategy::Shares: return table && problem.counts && has_short_counts(problem);
    case Strategy::KeyRanges: return can_cut_keys;
    case Strategy::Partition: return table;
    case Strategy::Matches: return can_use_table(problem) && problem.matches;
    case Strategy::Renumbered: return !problem.is_planned && problem.keys <= highest<int32_t>();
    case Strategy::Slices:
      return problem.slices > 1 && problem.fits_table && problem.out_is_new &&
             problem.keys <= highest<int32_t>();
    case Strategy::PlainLoop: return problem.has_plain_loop;
    case Strategy::Elementwise: return problem.element_lines > 0;
  }
  return false;
}

bool prefers_elements(const FoldProblem& problem) {
  return can_run(Strategy::Elementwise, problem, {}) &&
         suits_element_loop(problem.element_lines, problem.ids / problem.element_lines);
}

bool suits_renumbering(const FoldProblem& problem) {
  return can_run(Strategy::Renumbered, problem, {}) && may_renumber(problem.ids, problem.keys);
}

/// Each panel is a pass over the ids, so they are narrow only if wider ones would crowd the cache.
FoldChoice with_panels(const FoldProblem& problem, const Machine& machine) {
  const int64_t usual = problem.panel_rows * std::min(problem.row_bytes, kPanelBytes);
  const bool fits = usual <= part_of(machine.l3_bytes, kPanelInL3);
  return {.strategy = Strategy::Panels, .panel_bytes = fits ? kPanelBytes : kNarrowPanelBytes};
}

bool suits_panels(const FoldProblem& problem, const Machine& machine) {
  const int64_t rows = problem.panel_rows;
  return can_run(Strategy::Panels, problem, {}) && problem.ids / kLeastUsesOfPanelRow >= rows &&
         rows * problem.row_bytes > machine.l2_bytes &&
         rows * kNarrowPanelBytes <= machine.l3_bytes &&
         problem.ids >= machine.threads * kPanelIdsPerWorker;
}

bool suits_plain_loop(const FoldProblem& problem) {
  return can_run(Strategy::PlainLoop, problem, {}) && problem.ids < kFewestIdsInSlice &&
         problem.ids <= kMostPlainIdsPerKey * problem.keys &&
         problem.keys <= kMostKeysPerId * problem.ids;
}

int table_workers(const FoldProblem& problem, const Machine& machine) {
  const int64_t updates =
      problem.ids * std::max<int64_t>(problem.row_bytes / kBytesPerTableUpdate, 1);
  return static_cast<int>(
      std::clamp<int64_t>(updates / kTableUpdatesPerWorker, 1, machine.threads));
}

FoldChoice with_table(Strategy strategy, int workers, const FoldProblem& problem,
                      const Machine& machine) {
  const int64_t cell_bytes = problem.row_bytes + int64_t{sizeof(CellState)};
  const int64_t table_bytes = problem.keys * cell_bytes;
  const bool is_large =
      table_bytes > part_of(machine.l2_bytes, kLargeTableInL2) && strategy != Strategy::Windows;
  const bool crowds_l3 =
      table_bytes > machine.l2_bytes && problem.ids * problem.row_bytes > machine.l3_bytes;
  return {.strategy = strategy,
          .workers = strategy == Strategy::Serial ? 1 : workers,
          .prefetches_cells = is_large,
          .bypasses_l3 = machine.can_bypass_l3 && is_large && crowds_l3,
          .window_keys = ceil_div(part_of(machine.l2_bytes, kWindowInL2), cell_bytes),
          .most_deferred = problem.ids};
}

/// Whether one key has so many of the values that its owner would be left working alone.
bool is_dominated(const KeySample& sample, int workers) {
  return sample.keys().empty() || sample.has_key_above(kDominantShares / workers);
}

/// For ids in no order, on several workers.
std::optional<FoldChoice> choose_split(const FoldProblem& problem, const KeySample& sample,
                                       const Machine& machine, int workers) {
  const auto use = [&](Strategy strategy) {
    return with_table(strategy, workers, problem, machine);
  };
  const int64_t ids = problem.ids;
  const int64_t later_cells = problem.keys * (workers - 1);
  const bool are_few = workers <= kFewWorkers;
  const bool dominated = is_dominated(sample, workers);
  const int64_t ids_per_merged =
      dominated && are_few ? kIdsPerMergedValueIfDominated : kIdsPerExtraValue;
  if (can_run(Strategy::Merge, problem, sample) && later_cells * ids_per_merged <= ids) {
    return use(Strategy::Merge);
  }
  const bool can_share = can_run(Strategy::Shares, problem, sample);
  const int64_t per_deferred = problem.has_terms ? kIdsPerDeferredTerm : kIdsPerExtraValue;
  const int64_t sharers =
      std::min<int64_t>(1 + ids / (problem.keys * kBlock * per_deferred), workers);
  if (can_share && (sharers == workers ||
                    (!are_few && sharers * kPartitionCost >= workers && sharers > kFewWorkers))) {
    return with_table(Strategy::Shares, static_cast<int>(sharers), problem, machine);
  }

  const bool is_narrow = problem.row_bytes <= kNarrowRowBytes;
  const auto otherwise = is_narrow ? std::optional(use(Strategy::Partition)) : std::nullopt;
  if (!are_few) return otherwise;

  const int64_t cached_bytes =
      std::min(workers * kMostCachedBytesPerWorker, workers * machine.l2_bytes + machine.l3_bytes);
  const bool reuses_cells =
      problem.keys * problem.row_bytes <= cached_bytes && problem.keys * kIdsPerReusedCell <= ids;
  if (!dominated && (is_narrow || reuses_cells)) return use(Strategy::KeyRanges);

  // Skewed ids defer little, since most belong to keys that soon fill a block. Filling and copying
  // a large table of wide rows would still cost more than that saves.
  if (!can_share || sample.repeated_part() <= kSkewedPart ||
      later_cells * kIdsPerExtraValue > ids ||
      !(is_narrow || reuses_cells || problem.folds_in_place)) {
    return otherwise;
  }
  FoldChoice choice = use(Strategy::Shares);
  choice.most_deferred = part_of(ids, is_narrow ? kMostDeferredNarrowRows : kMostDeferredWideRows);
  return choice;
}

}  // namespace

bool suits_table(const FoldProblem& problem, const Machine& machine) {
  if (!can_use_table(problem) || problem.row_bytes > kWidestTableRowBytes) return false;
  if (problem.has_terms && problem.row_bytes > kWidestTermRowBytes) return false;
  if (problem.keys > kMostKeysPerId * problem.ids + kKeyTile) return false;
  return !problem.is_planned ||
         (problem.row_bytes <= kNarrowRowBytes &&
          problem.ids * problem.row_bytes >= part_of(machine.l2_bytes, kCachedInputInL2));
}

// Groups are sorted once for all slices, but each slice must then be gathered.
bool suits_slices(const FoldProblem& problem, const Machine& machine) {
  FoldProblem slice = problem;
  slice.slices = 1;
  return can_run(Strategy::Slices, problem, {}) && suits_table(slice, machine) &&
         problem.row_bytes <= kNarrowRowBytes && problem.ids >= kFewestIdsInSlice;
}

int64_t sample_size(const FoldProblem& problem, const Machine& machine) {
  if (prefers_elements(problem)) return 0;
  if (!suits_table(problem, machine) && !suits_renumbering(problem) &&
      !suits_slices(problem, machine))
    return 0;
  const int workers = table_workers(problem, machine);
  return problem.ids < kFewestIdsToSample && workers == 1 ? 0 : sample_size(problem.ids, workers);
}

FoldChoice choose_fold(const FoldProblem& problem, const KeySample& sample,
                       const Machine& machine) {
  if (prefers_elements(problem)) return {Strategy::Elementwise};
  if (suits_renumbering(problem) && sample.has_few_keys()) return {Strategy::Renumbered};
  if (suits_plain_loop(problem)) return {Strategy::PlainLoop};
  if (suits_slices(problem, machine) && !sample.was_in_order()) return {Strategy::Slices};
  if (suits_panels(problem, machine)) return with_panels(problem, machine);
  if (!suits_table(problem, machine)) return {Strategy::Grouped};
  const int workers = table_workers(problem, machine);
  if (sample.was_in_order()) {
    if (problem.ids >= problem.keys * kLongRun || is_dominated(sample, workers)) {
      return {Strategy::Grouped};
    }
    if (can_run(Strategy::Windows, problem, sample) && !sample.has_dropped()) {
      return with_table(Strategy::Windows, workers, problem, machine);
    }
  }
  if (problem.matches) return {.strategy = Strategy::Matches, .workers = workers};
  const int64_t spare_bytes = (problem.row_bytes - kWidestJoinedBytes) * problem.keys;
  if (!problem.folds_in_place && spare_bytes > kSpareTableBytesPerId * (problem.ids + kKeyTile)) {
    return {Strategy::Grouped};
  }
  if (workers > 1) {
    if (const auto split = choose_split(problem, sample, machine, workers)) return *split;
    // Sorting more than 2^31 positions takes more memory than most machines can spare.
    if (has_short_counts(problem)) return {Strategy::Grouped};
  }
  return with_table(Strategy::Serial, workers, problem, machine);
}

std::optional<FoldChoice> insist_on(Strategy strategy, const FoldProblem& problem,
                                    const KeySample& sample, const Machine& machine) {
  if (!can_run(strategy, problem, sample)) return std::nullopt;
  if (strategy == Strategy::Panels) return with_panels(problem, machine);
  return with_table(strategy, machine.threads, problem, machine);
}

// A single long vector of indices is an array of keys already, and the tables share that out.
bool suits_element_loop(int64_t lines, int64_t length) { return lines > 1 || length <= kBlock; }

}  // namespace keyfold::cpu
