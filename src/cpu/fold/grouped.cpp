// Folding groups. The blocks of all segments are shared out evenly, so a hot key uses all threads;
// the block sums of long segments are then folded in the same way, as a next level.
#include "cpu/fold/grouped.h"

#include <memory>

#include "cpu/fold/arranged.h"
#include "cpu/fold/grouped_batch.h"
#include "cpu/kernels.h"
#include "cpu/keys/groups.h"
#include "cpu/runtime/machine.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/prefetch.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

/// The start of a block, or of an empty group.
struct Cursor {
  int64_t group;
  int64_t slot;
};

/// The groups of more than one block.
std::vector<int64_t> long_groups(const Groups& groups) {
  if (groups.longest && *groups.longest <= kBlock) return {};
  constexpr int64_t kStep = 8;
  const int64_t* offsets = groups.offsets.data_as<int64_t>();
  const int workers = workers_for(groups.count() / kStep, tuning::kIdsPerWorker);
  std::vector<std::vector<int64_t>> found(workers);
  parallel_ranges(workers, groups.count(), [&](int worker, int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += kStep) {
      const int64_t last = std::min(first + kStep, end);
      if (offsets[last] - offsets[first] <= kBlock) continue;
      for (int64_t group = first; group < last; ++group) {
        if (offsets[group + 1] - offsets[group] > kBlock) found[worker].push_back(group);
      }
    }
  });
  for (int worker = 1; worker < workers; ++worker) {
    found[0].insert(found[0].end(), found[worker].begin(), found[worker].end());
  }
  return std::move(found[0]);
}

Tensor vector_of(const std::vector<int64_t>& values) {
  Tensor tensor = allocate({std::ssize(values)}, DType::Int64);
  std::copy(values.begin(), values.end(), tensor.data_as<int64_t>());
  return tensor;
}

/// Construction takes all memory for this level and those above it, so that running cannot fail
/// with `out` half written.
class Level {
 public:
  /// `counts` says how many contributions each group stands for, if not its own size.
  Level(const Fold& fold, const Groups& groups, bool skips_absent, const int64_t* counts = nullptr)
      : setup_(fold, groups),
        skips_absent_(skips_absent),
        offsets_(groups.offsets.data_as<int64_t>()),
        counts_(counts),
        long_groups_(long_groups(groups)),
        cost_(offsets_[groups.count()] + groups.count()) {
    const Shape& shape = fold.out.shape();
    const double bytes =
        static_cast<double>(cost_) * static_cast<double>(shape[0]) *
        static_cast<double>(shape[2] * setup_.accumulator_bytes + tuning::kRowOverheadBytes);
    const auto work = static_cast<int64_t>(std::min(bytes, 1e18));
    const int workers = workers_for(work, tuning::kRowBytesPerWorker);
    tasks_ = workers == 1
                 ? 1
                 : workers * std::clamp<int64_t>(work / workers / tuning::kGroupBytesPerTask, 1,
                                                 tuning::kGroupTasksPerWorker);
    folders_.reserve(workers);
    for (int worker = 0; worker < workers; ++worker) folders_.emplace_back(setup_);
    if (!long_groups_.empty()) prepare_next_level();
  }

  /// Compact groups name only the keys that occur, so the others are written beforehand.
  void fill_absent_keys() const {
    if (setup_.groups.keys.has_storage() && !skips_absent_) write_absent_keys(setup_.fold);
  }

  void run() {
    const auto workers = static_cast<int>(folders_.size());
    const int64_t chunks = setup_.chunk_count();
    const int64_t lines = setup_.fold.out.shape()[0] * chunks;
    const int64_t parts = ceil_div(tasks_, lines);
    parallel_tasks(workers, tasks_, [&](int worker, int64_t task) {
      const int64_t last = part_begin(lines * parts, tasks_, task + 1);
      for (int64_t piece = part_begin(lines * parts, tasks_, task); piece < last; ++piece) {
        const int64_t line = piece / parts;
        fold_between(folders_[worker].folder, setup_.chunk(line / chunks, line % chunks),
                     cursor_at(part_begin(cost_, parts, piece % parts)),
                     cursor_at(part_begin(cost_, parts, piece % parts + 1)));
      }
    });
    if (next_) next_->run();
  }

 private:
  /// Workers write to their folders all the time, so each gets cache lines of its own.
  struct alignas(128) Worker {
    explicit Worker(const FoldSetup& setup) : folder(setup) {}
    BatchFolder folder;
  };

  int64_t count_of(int64_t group) const {
    return counts_ != nullptr ? counts_[group] : offsets_[group + 1] - offsets_[group];
  }

  void prepare_next_level() {
    std::vector<int64_t> offsets = {0};
    std::vector<int64_t> keys;
    for (const int64_t group : long_groups_) {
      offsets.push_back(offsets.back() + ceil_div(offsets_[group + 1] - offsets_[group], kBlock));
      keys.push_back(key_of(setup_.groups, group));
      next_counts_.push_back(count_of(group));
    }
    next_groups_ = {.size = offsets.back(), .offsets = vector_of(offsets), .keys = vector_of(keys)};
    const Fold& fold = setup_.fold;
    const Shape& shape = fold.out.shape();
    next_fold_ = {.combine = fold.combine,
                  .accumulator = fold.accumulator,
                  .values = allocate({shape[0], offsets.back(), shape[2]}, fold.accumulator),
                  .center = fold.center,
                  .averages = fold.averages,
                  .correction = fold.correction,
                  .finish = fold.finish,
                  .out = fold.out};
    next_ = std::make_unique<Level>(next_fold_, next_groups_, true, next_counts_.data());
  }

  /// Each row and each group costs one unit. This is the last block that starts within `cost`.
  Cursor cursor_at(int64_t cost) const {
    const int64_t count = setup_.groups.count();
    if (cost == 0) return {0, 0};
    if (cost == cost_) return {count, offsets_[count]};
    const auto starts_within = [&](const int64_t& offset) {
      return offset + (&offset - offsets_) <= cost;
    };
    const int64_t group =
        std::partition_point(offsets_, offsets_ + count, starts_within) - offsets_ - 1;
    const int64_t size = offsets_[group + 1] - offsets_[group];
    const int64_t within = std::min(cost - group - offsets_[group], std::max<int64_t>(size - 1, 0));
    return {group, offsets_[group] + within / kBlock * kBlock};
  }

  void fold_between(BatchFolder& folder, const Columns& columns, Cursor from, Cursor to) const {
    folder.begin(columns);
    const int64_t last = to.group + (to.slot > offsets_[to.group] ? 1 : 0);
    auto next_long = std::lower_bound(long_groups_.begin(), long_groups_.end(), from.group);
    for (int64_t group = from.group; group < last; ++group) {
      if (setup_.has_plain_segments) group = folder.add_plain_segments(group, last);
      if (group == last) break;
      const int64_t begin = offsets_[group];
      const int64_t end = offsets_[group + 1];
      const int64_t key = key_of(setup_.groups, group);
      if (end == begin) {
        if (!skips_absent_) folder.add_empty(key);
      } else if (end - begin <= kBlock) {
        folder.add_segment(key, begin, end, count_of(group));
      } else {
        const Rows sums(next_fold_.values);
        const int64_t first =
            next_groups_.offsets.data_as<int64_t>()[next_long++ - long_groups_.begin()];
        for (int64_t slot = std::max(begin, from.slot); slot < std::min(end, to.slot);
             slot += kBlock) {
          folder.add_block(key, slot, std::min(slot + kBlock, end), slot == begin,
                           sums.at(columns.outer, first + (slot - begin) / kBlock, columns.first));
        }
      }
    }
    folder.flush();
  }

  FoldSetup setup_;
  bool skips_absent_;
  const int64_t* offsets_;
  const int64_t* counts_;
  std::vector<int64_t> long_groups_;
  int64_t cost_;
  int64_t tasks_ = 1;
  std::vector<Worker> folders_;
  Fold next_fold_;
  Groups next_groups_;
  std::vector<int64_t> next_counts_;
  std::unique_ptr<Level> next_;
};

/// Whether the outer axis makes the better rows: it is the finer one in memory, or each outer index
/// has too little work to fill a batch. Or the worse ones: columns lie side by side, as in Fortran.
bool does_better_swapped(const Fold& fold, const Groups& groups) {
  if (fold.weights.has_storage() && fold.weights.shape()[1] > 1) return false;
  const Rows values(fold.values);
  const int64_t outer = fold.values.shape()[0];
  const int64_t inner = fold.values.shape()[2];
  if (outer == 1) {
    return std::abs(values.column_stride) > kLineBytes &&
           std::abs(values.row_stride) == values.item_bytes;
  }
  if (values.outer_stride == values.item_bytes) return inner == 1 || !values.has_packed_columns();
  if (fold.has_terms() && inner == 1) return outer >= tuning::kFewestSlicesAsColumns;
  return outer > inner && inner * values.item_bytes <= tuning::kWidestSwappedRowBytes &&
         groups.size <= tuning::kLongestSwappedAxis;
}

/// Between batches, the values push the rows and weights out of the cache. A pass of their own
/// reads them faster, unless all of them are few.
bool does_better_arranged(const Fold& fold, const Groups& groups) {
  return groups.order.has_storage() && !fold.grouped_rows.has_storage() &&
         can_arrange_product(fold) &&
         groups.size * itemsize(fold.rows.dtype()) > this_machine().l2_bytes;
}

}  // namespace

Fold with_swapped_axes(Fold fold) {
  for (Tensor* part : fold.operands()) *part = swap_outer_and_inner(*part);
  return fold;
}

void write_absent_keys(const Fold& fold) {
  return fold.start.has_storage() ? copy(fold.start, fold.out) : fill(fold.out, fold.fill);
}

void fold_grouped(const Fold& fold, const Groups& groups, bool skips_absent) {
  if (fold.out.size() == 0) return;
  if (does_better_arranged(fold, groups)) {
    const ArrangedProduct product = arrange_product(fold, groups);
    return fold_grouped(product.fold, product.groups, skips_absent);
  }
  std::optional<Fold> swapped;
  if (does_better_swapped(fold, groups)) swapped = with_swapped_axes(fold);
  Level level(swapped ? *swapped : fold, groups, skips_absent);
  level.fill_absent_keys();
  level.run();
}

}  // namespace keyfold::cpu
