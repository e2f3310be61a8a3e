// The choice between gathering rows by group and streaming them, in input order, into a table.
#include <optional>

#include "cpu/fold/table.h"
#include "cpu/fold/table_strategies.h"
#include "cpu/kernels.h"
#include "cpu/keys/reader.h"
#include "cpu/runtime/parallel.h"

namespace keyfold::cpu {
namespace {

constexpr int64_t kLargeTableBytes = 128 << 10;
constexpr int64_t kWindowBytes = 64 << 10;
// Wider rows fill their cache lines, so gathering them by group wastes little. Past the narrow
// size, splitting the keys wins only while each worker's cells are reused from a cache.
constexpr int64_t kWidestRowBytes = 512;
constexpr int64_t kNarrowRowBytes = 64;
constexpr int64_t kCachedBytesPerWorker = 2 << 20;
constexpr int64_t kIdsPerReusedCell = 8;
// Below this size a Plan's gather stays in the cache too.
constexpr int64_t kLargeInputBytes = 1 << 20;
// Sampling a key costs as much as folding tens of values, so short inputs get small samples.
constexpr int64_t kLargestSample = 512;
constexpr int64_t kIdsPerSampledKey = 128;
// Sorted ids are faster as groups once the average segment is this long.
constexpr int64_t kLongRun = 16;
// Splitting the input costs work for each key and worker: a merge, or up to a block deferred.
// There must be this many ids for each such value.
constexpr int64_t kIdsPerExtraValue = 8;

/// Keys from all over the input.
class Sample {
 public:
  explicit Sample(const Ids& ids)
      : size_(std::min(ids.values.size() / kIdsPerSampledKey, kLargestSample)), keys_(size_) {
    const KeyReader<uint32_t> reader(ids);
    const int64_t step = ids.values.size() / size_;
    for (int64_t i = 0; i < size_; ++i) {
      // Off the grid, so that ids with a period are not all met in one phase.
      reader.read(i * step + i * i * 7919 % step, 1, &keys_[i]);
    }
    std::erase(keys_, ids.rule.limit);
    was_in_order_ = std::is_sorted(keys_.begin(), keys_.end());
    std::sort(keys_.begin(), keys_.end());
  }

  /// Ascending, without the dropped ones.
  const std::vector<uint32_t>& keys() const { return keys_; }
  bool was_in_order() const { return was_in_order_; }
  bool has_dropped() const { return std::ssize(keys_) < size_; }

  /// Whether one key has so many of the values that its owner would be left working alone.
  bool has_dominant_key(int workers) const {
    return keys_.empty() || repeats(std::ssize(keys_) * std::max(12 / workers, 2) / 8) > 0;
  }
  bool is_skewed() const { return 4 * repeats(1) > std::ssize(keys_); }

 private:
  /// How many keys equal the one `distance` places on.
  int64_t repeats(int64_t distance) const {
    int64_t found = 0;
    for (int64_t i = 0; i + distance < std::ssize(keys_); ++i) {
      found += keys_[i] == keys_[i + distance] ? 1 : 0;
    }
    return found;
  }

  int64_t size_;
  std::vector<uint32_t> keys_;
  bool was_in_order_;
};

int64_t row_bytes_of(const Fold& fold) { return fold.out.shape()[2] * itemsize(fold.accumulator); }

CellKernel kernel_for(const Fold& fold, bool large_table) {
  return cell_kernel(fold.combine, fold.accumulator, fold.out.shape()[2], large_table);
}

/// Whether cells can count every value, and a deferred one's position fits in a word.
bool has_short_counts(const Ids& ids) { return ids.values.size() <= highest<int32_t>(); }

bool is_streamable(const Fold& fold, const Ids& ids) {
  const int64_t n = ids.values.size();
  return fold.out.shape()[0] == 1 && fold.out.size() > 0 && !fold.rows.has_storage() &&
         !fold.weights.has_storage() && !fold.center.has_storage() &&
         (has_short_counts(ids) || fold.finish == Finish::None) &&
         ids.rule.limit <= std::min<int64_t>(highest<int32_t>(), 8 * n + kKeyTile) &&
         row_bytes_of(fold) <= kWidestRowBytes;
}

/// For ids in no order, on several workers.
bool try_splitting(const Stream& stream, const Sample& sample) {
  const int64_t n = stream.ids.values.size();
  const int64_t limit = stream.ids.rule.limit;
  const int64_t row_bytes = row_bytes_of(stream.fold);
  const int64_t later_cells = limit * (stream.workers - 1);
  const bool dominated = sample.has_dominant_key(stream.workers);
  if (!stream.kernel.counts && later_cells * (dominated ? 2 : kIdsPerExtraValue) <= n) {
    stream_and_merge(stream);
    return true;
  }
  const bool may_defer = stream.kernel.counts && has_short_counts(stream.ids);
  if (may_defer && later_cells * kBlock * kIdsPerExtraValue <= n) {
    return try_stream_shares(stream, n);
  }
  const bool reuses_cells =
      limit * row_bytes <= stream.workers * kCachedBytesPerWorker && limit * kIdsPerReusedCell <= n;
  if (!dominated && (row_bytes <= kNarrowRowBytes || reuses_cells)) {
    stream_key_ranges(stream, sample.keys());
    return true;
  }
  if (!may_defer || !sample.is_skewed() || later_cells * kIdsPerExtraValue > n) return false;
  // A deferred value costs several that stream. Wide rows group so cheaply that few may be
  // deferred, and that filling and copying a large table would cost more than streaming saves.
  if (row_bytes <= kNarrowRowBytes) return try_stream_shares(stream, n / 2);
  return (reuses_cells || can_fold_in_place(stream.fold)) && try_stream_shares(stream, n / 5);
}

/// Returns false where grouping is the better way or the only one.
bool try_streaming(const Fold& fold, const Ids& ids) {
  if (!is_streamable(fold, ids)) return false;
  const int64_t n = ids.values.size();
  const int64_t limit = ids.rule.limit;
  const int64_t row_bytes = row_bytes_of(fold);
  const int64_t cell_bytes = row_bytes + int64_t{sizeof(CellState)};
  const CellKernel kernel = kernel_for(fold, limit * cell_bytes > kLargeTableBytes);
  if (kernel.run == nullptr) return false;
  const int workers = workers_for(n * std::max<int64_t>(row_bytes / 16, 1), 2 * kIdsPerWorker);

  std::optional<Sample> sample;
  if (n >= kIdsPerWorker || workers > 1) sample.emplace(ids);
  if (sample && sample->was_in_order()) {
    if (n >= limit * kLongRun || sample->has_dominant_key(workers)) return false;
    if (fold.out_is_new && !sample->has_dropped() &&
        try_stream_windows({fold, ids, kernel_for(fold, false), workers}, sample->keys(),
                           kWindowBytes / cell_bytes)) {
      return true;
    }
  }
  // A table of wide cells for keys that mostly do not occur would be a second copy of the result.
  const bool in_place = !kernel.joined && can_fold_in_place(fold);
  if (!in_place && (row_bytes - kWidestJoinedBytes) * limit > 16 * (n + kKeyTile)) return false;
  if (workers > 1 && try_splitting({fold, ids, kernel, workers}, *sample)) return true;
  // Sorting more than 2^31 positions takes more memory than most machines can spare.
  if (workers > 1 && has_short_counts(ids)) return false;
  stream_alone({fold, ids, kernel, 1});
  return true;
}

}  // namespace

void fold_ids(const Fold& fold, const Ids& ids) {
  if (!try_streaming(fold, ids)) cpu::fold(fold, group(ids, GroupLayout::Any));
}

void fold_planned(const Fold& fold, const Groups& groups) {
  const int64_t row_bytes = row_bytes_of(fold);
  const bool streamed =
      groups.position_keys.has_storage() && row_bytes <= kNarrowRowBytes &&
      groups.size * row_bytes >= kLargeInputBytes &&
      try_streaming(fold, {groups.position_keys, {.limit = groups.count(), .drop_above = true}});
  if (!streamed) cpu::fold(fold, groups);
}

}  // namespace keyfold::cpu
