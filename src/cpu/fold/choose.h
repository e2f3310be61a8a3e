// Which strategy folds a problem. These functions read nothing but their arguments and tuning.h.
#pragma once

#include <array>
#include <bitset>
#include <optional>
#include <string_view>

#include "cpu/keys/sample.h"
#include "cpu/runtime/machine.h"

namespace keyfold::cpu {

/// All give the same bits. Those from Serial to Partition are in table_strategies.h.
enum class Strategy : uint8_t {
  Grouped,
  Panels,
  Serial,
  Windows,
  Merge,
  Shares,
  KeyRanges,
  Partition,
  Matches,
  Renumbered,
  Slices,
  PlainLoop,
  Elementwise
};

inline constexpr std::array<std::string_view, 13> kStrategyNames = {
    "grouped",   "panels",  "serial",     "windows", "merge",      "shares",     "key ranges",
    "partition", "matches", "renumbered", "slices",  "plain loop", "elementwise"};

constexpr std::string_view name(Strategy strategy) {
  return kStrategyNames.at(static_cast<size_t>(strategy));
}

struct FoldProblem {
  int64_t ids = 0;
  int64_t keys = 0;
  int64_t slices = 1;       ///< The length of the outer axis. Tables take one slice at a time.
  int64_t row_bytes = 0;    ///< Of accumulators.
  bool is_planned = false;  ///< The groups exist already.
  bool fits_table = false;  ///< The ids are at hand, and a kernel of table_cells.h does the job.
  bool counts = true;       ///< That kernel counts each key's values, as the order may need.
  bool averages = false;
  bool has_terms = false;  ///< There are rows, weights or a Term.
  bool matches = false;    ///< In place of such a kernel, matches.h does the job.
  bool has_plain_loop = false;
  bool out_is_new = false;
  bool folds_in_place = false;  ///< The result's rows can serve as the table.
  int64_t panel_rows = 0;       ///< The rows of the values; 0 if panels.h cannot do the job.
  int64_t element_lines = 0;    ///< As in elements.h; 0 if that loop cannot do the job.
  /// Strategies that began, and found that the ids were not as they hoped.
  std::bitset<kStrategyNames.size()> declined;
};

struct FoldChoice {
  Strategy strategy = Strategy::Grouped;
  int64_t panel_bytes = 0;
  // The rest is for strategies with a table.
  int workers = 1;
  bool prefetches_cells = false;
  bool bypasses_l3 = false;  ///< The input is kept out of that cache, which the table needs.
  int64_t window_keys = 0;
  int64_t most_deferred = 0;
};

/// How many keys choose_fold needs to see.
int64_t sample_size(const FoldProblem& problem, const Machine& machine);

FoldChoice choose_fold(const FoldProblem& problem, const KeySample& sample, const Machine& machine);

/// That strategy on every thread, whatever it costs, or nothing if it cannot run.
std::optional<FoldChoice> insist_on(Strategy strategy, const FoldProblem& problem,
                                    const KeySample& sample, const Machine& machine);

/// Whether a table may beat groups, before any id has been seen.
bool suits_table(const FoldProblem& problem, const Machine& machine);

/// The same for a table for each slice.
bool suits_slices(const FoldProblem& problem, const Machine& machine);

/// Whether a scatter of `lines` vectors of indices is best done by elements.h.
bool suits_element_loop(int64_t lines, int64_t length);

}  // namespace keyfold::cpu
