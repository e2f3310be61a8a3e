// One worker's way down its strips.
#pragma once

#include <optional>

#include "cpu/prefix/gaps.h"
#include "cpu/prefix/levels.h"
#include "cpu/prefix/strips.h"

namespace keyfold::cpu {

/// How many ids in a row equal the one at `position`, going forward or back, `limit` at most.
int64_t run_length(const Tensor& segments, int64_t position, bool forward, int64_t limit);

/// Allocates all that it needs at once, so that nothing can fail after `out` is touched.
class alignas(64) Walker {
 public:
  Walker(const Prefix& prefix, const Strips& strips, const SweepKernel& kernel);

  /// Stores the totals of positions [begin, end), which are whole units of one run.
  void summarise(const Strip& strip, int64_t run_begin, int64_t begin, int64_t end,
                 const Totals& totals);

  /// Writes positions [begin, end). `earlier` covers the run from `run_begin` up to `begin`.
  void scan(const Strip& strip, int64_t run_begin, int64_t begin, int64_t end,
            const Totals& earlier);

 private:
  void start(const Strip& strip, int64_t run_begin, int64_t begin, int64_t end, bool writing);
  void walk();
  int64_t end_of_run(int64_t position) const;
  void leave_run();
  int64_t blocks_ahead() const;
  Tile open(const Strip& part, int64_t row_bytes);
  void walk_tile();
  void sweep_new_runs(const Tile& tile, int64_t rows);
  void walk_blocks(int64_t column, int64_t blocks);

  const Prefix& prefix_;
  const Strips& strips_;
  int64_t size_;
  Levels levels_;
  std::optional<Levels> block_levels_;  ///< One column's levels as each of a pack of blocks begins.
  Stage x_;
  std::optional<Stage> decay_;
  std::optional<GapFiller> gaps_;
  Stage out_;

  Strip strip_;
  bool writing_ = false;
  int64_t position_ = 0;
  int64_t end_ = 0;
  int64_t run_begin_ = 0;
  int64_t run_end_ = 0;
};

}  // namespace keyfold::cpu
