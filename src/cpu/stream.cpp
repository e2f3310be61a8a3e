// Folding ids that are not grouped. Short rows stream into a table in input order, which beats
// sorting them; threads then split the input if there are few keys, and the keys otherwise.
#include "core/layout.h"
#include "cpu/kernels.h"
#include "cpu/keys.h"
#include "cpu/parallel.h"
#include "cpu/stream_feeder.h"

namespace keyfold::cpu {
namespace {

constexpr int64_t kLargeTableBytes = 128 << 10;
// Wider rows fill their cache lines, so gathering them by group wastes little. Past the narrow
// size, streaming wins only while each worker's cells stay in its own cache.
constexpr int64_t kWidestRowBytes = 512;
constexpr int64_t kNarrowRowBytes = 64;
constexpr int64_t kWideTableBytes = 512 << 10;
constexpr int64_t kSampleSize = 512;
// Sorted ids are faster as groups once a segment has this many bytes on average.
constexpr int64_t kLongRunBytes = 128;
// Splitting the input sets up to a block aside for each key and worker; this bounds their share.
constexpr int64_t kIdsPerStashedValue = 8;
// Workers' ranges of keys meet at multiples of this, so that they share no cache line.
constexpr int64_t kKeyAlignment = 16;

void finish(const CellTable& table, const KeyedRows& log) {
  table.fold_blocks(log);
  parallel_ranges(workers_for(table.limit(), kIdsPerWorker), table.limit(),
                  [&](int, int64_t first, int64_t last) { table.store(first, last); });
}

void stream_alone(const Fold& fold, const Ids& ids, const CellKernel& kernel) {
  const CellTable table(fold, kernel, ids.rule.limit);
  table.reset(0, table.limit());
  Feeder feeder(fold, ids, kernel, table);
  feeder.feed(0, ids.values.size());
  table.log_last_blocks(0, table.limit(), feeder.log());
  finish(table, feeder.log());
}

/// For each worker but the first, how often each key occurs before its share.
Scratch<uint32_t> count_before_shares(const Ids& ids, int workers) {
  const int64_t n = ids.values.size();
  const int64_t limit = ids.rule.limit;
  Scratch<uint32_t> before(workers * limit, true);
  // The last share need not be counted. With two workers that halves the pass, and both take part.
  parallel(workers - 1, [&](int worker) {
    const int64_t begin = part_begin(n, workers, worker);
    Ids share = ids;
    share.values = narrow(ids.values, 0, begin, part_begin(n, workers, worker + 1) - begin);
    share.rule.drop_below = share.rule.drop_above = true;
    count(share, Tensor::borrow(&before[(worker + 1) * limit], {limit}, DType::Int32));
  });
  for (int64_t i = limit; i < workers * limit; ++i) before[i] += before[i - limit];
  return before;
}

void stream_split_input(const Fold& fold, const Ids& ids, const CellKernel& kernel, int workers) {
  const Scratch<uint32_t> before = count_before_shares(ids, workers);
  std::vector<CellTable> tables;
  std::vector<Feeder> feeders;
  tables.reserve(workers);
  feeders.reserve(workers);
  for (int worker = 0; worker < workers; ++worker) {
    feeders.emplace_back(fold, ids, kernel, tables.emplace_back(fold, kernel, ids.rule.limit));
  }
  parallel_ranges(workers, ids.values.size(), [&](int worker, int64_t begin, int64_t end) {
    tables[worker].reset(0, ids.rule.limit);
    if (worker > 0) feeders[worker].skip_open_blocks(&before[worker * ids.rule.limit]);
    feeders[worker].feed(begin, end);
  });
  for (int worker = 1; worker < workers; ++worker) feeders[0].absorb(feeders[worker]);
  tables[0].log_last_blocks(0, ids.rule.limit, feeders[0].log());
  finish(tables[0], feeders[0].log());
}

/// Each worker reads all ids and takes one range of keys, cut where a sorted sample is.
void stream_split_keys(const Fold& fold, const Ids& ids, const CellKernel& kernel, int workers,
                       const std::vector<uint32_t>& sample) {
  const CellTable table(fold, kernel, ids.rule.limit);
  const auto cut = [&](int worker) -> int64_t {
    if (worker == 0 || worker == workers) return worker == 0 ? 0 : table.limit();
    return sample[part_begin(std::ssize(sample) - 1, workers, worker)] / kKeyAlignment *
           kKeyAlignment;
  };
  std::vector<KeyedRows> logs(workers);
  parallel(workers, [&](int worker) {
    const int64_t low = cut(worker);
    const int64_t high = cut(worker + 1);
    if (low == high) return;
    table.reset(low, high);
    Feeder feeder(fold, ids, kernel, table);
    feeder.feed(0, ids.values.size(),
                KeyRange{static_cast<uint32_t>(low), static_cast<uint32_t>(high - low)});
    table.log_last_blocks(low, high, feeder.log());
    logs[worker] = std::move(feeder.log());
  });
  for (int worker = 1; worker < workers; ++worker) logs[0].append(logs[worker]);
  finish(table, logs[0]);
}

/// Keys from all over the input, in input order, without the dropped ones.
std::vector<uint32_t> sample_keys(const Ids& ids) {
  const KeyReader<uint32_t> reader(ids);
  const int64_t step = ids.values.size() / kSampleSize;
  std::vector<uint32_t> sample(kSampleSize);
  for (int64_t i = 0; i < kSampleSize; ++i) {
    // Off the grid, so that ids with a period are not all met in one phase.
    reader.read(i * step + i * i * 7919 % step, 1, &sample[i]);
  }
  std::erase(sample, ids.rule.limit);
  return sample;
}

/// Whether one key has so many of the values that its owner would be left working alone.
bool has_dominant_key(const std::vector<uint32_t>& sorted_sample, int workers) {
  const int64_t size = std::ssize(sorted_sample);
  const int64_t share = size * std::max(12 / workers, 2) / 8;
  for (int64_t i = 0; i + share < size; ++i) {
    if (sorted_sample[i] == sorted_sample[i + share]) return true;
  }
  return size == 0;
}

/// Returns false, having done nothing, where grouping is the better way or the only one.
bool try_streaming(const Fold& fold, const Ids& ids) {
  const int64_t n = ids.values.size();
  const int64_t limit = ids.rule.limit;
  const int64_t width = fold.out.shape()[2];
  if (fold.out.shape()[0] != 1 || fold.out.size() == 0 || fold.rows.has_storage() ||
      fold.weights.has_storage() || fold.center.has_storage() || n > highest<int32_t>() ||
      limit > std::min<int64_t>(highest<int32_t>(), 8 * n + kKeyTile)) {
    return false;
  }
  const int64_t row_bytes = width * itemsize(fold.accumulator);
  if (row_bytes > kWidestRowBytes) return false;
  const bool large_table = limit * (row_bytes + 4) > kLargeTableBytes;
  const CellKernel kernel = cell_kernel(fold.combine, fold.accumulator, width, false, large_table);
  // A table of wide cells for keys that mostly do not occur would be a second copy of the result.
  if (kernel.run == nullptr || (kernel.cell_bytes - 16) * limit > 16 * (n + kKeyTile)) return false;

  const int workers = workers_for(n * std::max<int64_t>(row_bytes / 16, 1), 2 * kIdsPerWorker);
  if (row_bytes > kNarrowRowBytes && limit * row_bytes > workers * kWideTableBytes) return false;
  std::vector<uint32_t> sample;
  if (n >= kIdsPerWorker || workers > 1) {
    sample = sample_keys(ids);
    if (std::is_sorted(sample.begin(), sample.end()) && n * row_bytes >= limit * kLongRunBytes) {
      return false;
    }
  }
  if (workers == 1) {
    stream_alone(fold, ids, kernel);
  } else if (limit * kBlock * (workers - 1) * std::max(row_bytes / 16, kIdsPerStashedValue) <= n) {
    stream_split_input(fold, ids, kernel, workers);
  } else {
    std::sort(sample.begin(), sample.end());
    if (has_dominant_key(sample, workers)) return false;
    stream_split_keys(fold, ids,
                      cell_kernel(fold.combine, fold.accumulator, width, true, large_table),
                      workers, sample);
  }
  return true;
}

}  // namespace

void fold_ids(const Fold& fold, const Ids& ids) {
  if (!try_streaming(fold, ids)) cpu::fold(fold, group(ids, GroupLayout::Any));
}

}  // namespace keyfold::cpu
