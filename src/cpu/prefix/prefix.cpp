// Shares a Prefix among workers. Strips are laid end to end and cut into equal shares. A worker
// that starts inside a run needs the totals of the run so far, which all workers find first.
#include <vector>

#include "cpu/kernels.h"
#include "cpu/prefix/walker.h"
#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

/// Cuts fall between units, so a share must hold enough of them to be near its fair size.
constexpr int64_t kFewestUnits = 16;

/// Where one worker's share begins.
struct Cut {
  int64_t strip = 0;
  int64_t position = 0;
  int64_t run_begin = 0;
  /// The units of the run up to here, as numbered among those of all cuts.
  int64_t first_unit = 0;
  int64_t end_unit = 0;
};

class Shares {
 public:
  Shares(const Prefix& prefix, const Strips& strips, const SweepKernel& kernel, int workers)
      : strips_(strips),
        planes_(kernel.planes),
        row_bytes_(strips.width() * kernel.size),
        cuts_(workers + 1) {
    const int64_t size = strips.count() * strips.length();
    level_ = std::max(1, depth_at(size / workers / kFewestUnits));
    for (int worker = 0; worker <= workers; ++worker) {
      const int64_t begin = part_begin(size, workers, worker);
      cuts_[worker] = {begin / strips.length(), begin % strips.length()};
    }
    if (prefix.segments.has_storage()) find_run_begins(prefix.segments, workers);
    align_to_units();
    if (units() > 0) totals_ = Scratch<std::byte>(units() * planes_ * row_bytes_);
  }

  int64_t units() const { return cuts_.back().end_unit; }

  void summarise(Walker& walker, int64_t first_unit, int64_t end_unit) const {
    for (const Cut& cut : cuts_) {
      const int64_t end = std::min(end_unit, cut.end_unit);
      if (first_unit >= end) continue;
      const auto position = [&](int64_t unit) {
        return cut.run_begin + (unit - cut.first_unit) * span_of(level_);
      };
      walker.summarise(strips_[cut.strip], cut.run_begin, position(first_unit), position(end),
                       totals_from(first_unit));
      first_unit = end;
    }
  }

  void scan(Walker& walker, int worker) const {
    const Cut& next = cuts_[worker + 1];
    for (Cut at = cuts_[worker]; at.strip <= next.strip; at = {at.strip + 1}) {
      const int64_t end = at.strip == next.strip ? next.position : strips_.length();
      if (at.position == end) continue;
      walker.scan(strips_[at.strip], at.run_begin, at.position, end, totals_from(at.first_unit));
    }
  }

 private:
  /// Each worker looks back as far as the cut before its own.
  void find_run_begins(const Tensor& segments, int workers) {
    const auto searched_from = [&](int worker) {
      return cuts_[worker - 1].strip == cuts_[worker].strip ? cuts_[worker - 1].position : 0;
    };
    parallel(workers, [&](int worker) {
      if (worker == 0) return;
      Cut& cut = cuts_[worker];
      const int64_t end = cut.position + 1;
      cut.run_begin =
          end - run_length(segments, cut.position, /*forward=*/false, end - searched_from(worker));
    });
    for (int worker = 1; worker < workers; ++worker) {
      Cut& cut = cuts_[worker];
      if (cut.run_begin > 0 && cut.run_begin == searched_from(worker)) {
        cut.run_begin = cuts_[worker - 1].run_begin;
      }
    }
  }

  /// Moves each cut back to the end of a unit. Cuts in one run share its totals.
  void align_to_units() {
    for (size_t index = 1; index < cuts_.size(); ++index) {
      const Cut& before = cuts_[index - 1];
      Cut& cut = cuts_[index];
      const int64_t count = (cut.position - cut.run_begin) / span_of(level_);
      const bool same_run = cut.strip == before.strip && cut.run_begin == before.run_begin;
      cut.position = cut.run_begin + count * span_of(level_);
      cut.first_unit = same_run ? before.first_unit : before.end_unit;
      cut.end_unit = cut.first_unit + count;
    }
  }

  Totals totals_from(int64_t unit) const {
    return {level_, TileRows{totals_.data(), row_bytes_}.from(unit * planes_)};
  }

  const Strips& strips_;
  int64_t planes_;
  int64_t row_bytes_;
  int level_ = 1;  ///< Of the units.
  std::vector<Cut> cuts_;
  Scratch<std::byte> totals_;
};

}  // namespace

void prefix(const Prefix& prefix) {
  const int workers = workers_for(prefix.x.size(), tuning::kPrefixElementsPerWorker);
  const SweepKernel kernel = sweep_kernel(prefix);
  const Strips strips(prefix, workers);
  const Shares shares(prefix, strips, kernel, workers);
  std::vector<Walker> walkers;
  walkers.reserve(workers);
  for (int worker = 0; worker < workers; ++worker) walkers.emplace_back(prefix, strips, kernel);

  if (shares.units() > 0) {
    parallel_ranges(workers, shares.units(), [&](int worker, int64_t begin, int64_t end) {
      shares.summarise(walkers[worker], begin, end);
    });
  }
  parallel(workers, [&](int worker) { shares.scan(walkers[worker], worker); });
}

}  // namespace keyfold::cpu
