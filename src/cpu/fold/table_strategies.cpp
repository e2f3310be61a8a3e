#include "cpu/fold/table_strategies.h"

#include <deque>
#include <utility>

#include "core/arrays/layout.h"
#include "cpu/fold/table_feeder.h"
#include "cpu/kernels.h"
#include "cpu/rows/convert.h"
#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

// Workers' ranges of keys meet at multiples of this, so that they share no cache line.
constexpr int64_t kKeyAlignment = 16;
constexpr int64_t kDeferredSampleSize = 256;

/// Calls feed(feeder, range) for ranges of keys that are cut where the sample is, and finishes the
/// table. `log` holds the blocks that it has closed so far.
template <class Feed>
void finish_by_ranges(const TableFold& job, CellTable& table, KeyedRows& log, int workers,
                      std::span<const uint32_t> sorted_sample, Feed feed) {
  const auto cut = [&](int worker) -> int64_t {
    if (worker == 0 || worker == workers) return worker == 0 ? 0 : table.limit();
    const int64_t key = sorted_sample[part_begin(std::ssize(sorted_sample) - 1, workers, worker)];
    return key / kKeyAlignment * kKeyAlignment;
  };
  std::vector<KeyedRows> logs(workers);
  parallel(workers, [&](int worker) {
    const KeyRange range = KeyRange::between(cut(worker), cut(worker + 1));
    if (range.span == 0) return;
    Feeder feeder(job, table);
    feed(feeder, range);
    if (!log.keys.empty() || !feeder.log().keys.empty()) {
      table.log_last_blocks(range.low, range.high(), feeder.log());
    }
    logs[worker] = std::move(feeder.log());
  });
  for (const KeyedRows& each : logs) log.append(each);
  table.finish(log);
}

/// The first position whose key is at least `key`, if the ids are in order. Either way, a larger
/// key never gives an earlier position.
int64_t first_position_from(const KeyReader<uint32_t>& reader, int64_t n, int64_t key) {
  int64_t low = 0;
  for (int64_t high = n; low < high;) {
    const int64_t middle = low + (high - low) / 2;
    uint32_t found = 0;
    reader.read(middle, 1, &found);
    if (found < key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

/// The first share defers nothing, so it is longer: by about the values that another defers.
int64_t share_begin(const Ids& ids, int workers, int worker) {
  const int64_t n = ids.values.size();
  const int64_t head_start =
      ids.rule.limit * kBlock < n / workers ? ids.rule.limit * kBlock / 2 : 0;
  return worker == 0 ? 0 : head_start + part_begin(n - head_start, workers, worker);
}

/// How often each key occurs before each worker's share.
Tensor count_before_shares(const Ids& ids, int workers) {
  const int64_t limit = ids.rule.limit;
  Tensor* const kept = workers > 1 ? ids.counted.get() : nullptr;  // Lone workers run side by side.
  if (kept != nullptr && kept->shape() == Shape{workers, limit}) return *kept;
  Tensor counts = allocate({workers, limit}, DType::UInt32);
  auto* const before = counts.data_as<uint32_t>();
  std::fill_n(before, limit, 0);
  // The last share need not be counted. With two workers that halves the pass, and both take part.
  parallel(workers - 1, [&](int worker) {
    const int64_t begin = share_begin(ids, workers, worker);
    Ids share = ids;
    share.values = narrow(ids.values, 0, begin, share_begin(ids, workers, worker + 1) - begin);
    share.rule.drop_below = share.rule.drop_above = true;
    count(share,
          Tensor::borrow(static_cast<void*>(&before[(worker + 1) * limit]), {limit}, DType::Int32));
  });
  for (int64_t i = limit; i < workers * limit; ++i) before[i] += before[i - limit];
  if (kept != nullptr) *kept = counts;
  return counts;
}

/// Expects each share to be like the one before it.
int64_t expected_deferred(const Ids& ids, const uint32_t* before, int workers) {
  const int64_t n = ids.values.size();
  const int64_t limit = ids.rule.limit;
  int64_t undeferred = n - share_begin(ids, workers, workers - 1);
  for (int64_t i = limit; i < workers * limit; ++i) {
    const int64_t left_in_block = -before[i] % kBlock;
    undeferred += std::max<int64_t>(before[i] - before[i - limit] - left_in_block, 0);
  }
  return n - undeferred;
}

/// Every `step`th of the deferred keys, ascending.
std::vector<uint32_t> sample_deferred(const std::deque<Feeder>& feeders, int64_t step) {
  std::vector<uint32_t> sample;
  for (const Feeder& feeder : feeders) {
    const std::vector<uint32_t>& keys = feeder.deferred().keys;
    for (int64_t i = 0; i < std::ssize(keys); i += step) sample.push_back(keys[i]);
  }
  std::sort(sample.begin(), sample.end());
  return sample;
}

}  // namespace

void fold_serially(const TableFold& job) {
  CellTable table(job);
  table.reset(0, table.limit());
  Feeder feeder(job, table);
  feeder.feed(0, job.ids.values.size());
  if (!feeder.log().keys.empty()) table.log_last_blocks(0, table.limit(), feeder.log());
  table.finish(feeder.log());
}

bool try_windows(const TableFold& job, std::span<const uint32_t> sorted_sample, int64_t keys) {
  if (takes_positions(job.fold.term)) return false;  // Each window counts its own from 0.
  const KeyReader<uint32_t> reader(job.ids);
  const int64_t n = job.ids.values.size();
  const IdRule& rule = job.ids.rule;
  std::atomic<bool> in_order = true;
  const auto fold_window = [&](int64_t low, int64_t span, int64_t begin, int64_t end) {
    Fold fold = job.fold;
    for (Tensor* by_row : {&fold.values, &fold.where}) {
      if (by_row->has_storage() && !fold.rows.has_storage())
        *by_row = narrow(*by_row, 1, begin, end - begin);
    }
    for (Tensor* by_position : {&fold.rows, &fold.weights}) {
      if (by_position->has_storage()) *by_position = narrow(*by_position, 0, begin, end - begin);
    }
    for (Tensor* by_key : {&fold.out, &fold.start, &fold.center}) {
      if (by_key->has_storage()) *by_key = narrow(*by_key, 1, low, span);
    }
    const Ids ids = {narrow(job.ids.values, 0, begin, end - begin),
                     {.limit = span, .low = rule.low + low},
                     {.shape = {end - begin}}};
    try {
      fold_serially({fold, ids, job.kernel, 1, job.out_is_zero});
    } catch (const IndexError&) {
      in_order = false;
    }
  };
  // Keys and positions both cost time, so neither may crowd into one task.
  const int64_t parts = job.workers * tuning::kWindowTasksPerWorker;
  std::vector<int64_t> cuts = {0, rule.limit};
  for (int64_t part = 1; part < parts; ++part) {
    cuts.push_back(part_begin(rule.limit, parts, part));
    cuts.push_back(sorted_sample[part_begin(std::ssize(sorted_sample) - 1, parts, part)]);
  }
  std::sort(cuts.begin(), cuts.end());
  parallel_tasks(job.workers, std::ssize(cuts) - 1, [&](int, int64_t task) {
    const int64_t stop = cuts[task + 1];
    int64_t begin = first_position_from(reader, n, cuts[task]);
    for (int64_t low = cuts[task]; low < stop && in_order; low += keys) {
      const int64_t high = std::min(low + keys, stop);
      const int64_t end = high == rule.limit ? n : first_position_from(reader, n, high);
      fold_window(low, high - low, std::exchange(begin, end), end);
    }
  });
  if (!in_order && job.out_is_zero) fill(job.fold.out, {});
  return in_order;
}

void fold_and_merge(const TableFold& job) {
  const Ids& ids = job.ids;
  const int workers = job.workers;
  std::deque<CellTable> tables;
  for (int worker = 0; worker < workers; ++worker) tables.emplace_back(job);
  parallel_ranges(workers, ids.values.size(), [&](int worker, int64_t begin, int64_t end) {
    tables[worker].reset(0, tables[worker].limit(), worker == 0);
    Feeder(job, tables[worker]).feed(begin, end);
  });
  const int mergers =
      workers_for(workers * ids.rule.limit * job.kernel.cell_bytes, tuning::kRowBytesPerWorker);
  parallel_ranges(mergers, ids.rule.limit, [&](int, int64_t first, int64_t last) {
    Feeder feeder(job, tables[0]);
    for (size_t other = 1; other < tables.size(); ++other) {
      feeder.merge(tables[other], KeyRange::between(first, last));
    }
    tables[0].store(first, last);
  });
}

bool try_shares(const TableFold& job, int64_t most_deferred) {
  const int64_t n = job.ids.values.size();
  const int64_t limit = job.ids.rule.limit;
  const int workers = job.workers;
  const Tensor counts = count_before_shares(job.ids, workers);
  const auto* const before = counts.data_as<uint32_t>();
  const int64_t expected = expected_deferred(job.ids, before, workers);
  if (expected > most_deferred) return false;

  std::deque<CellTable> tables;
  std::deque<Feeder> feeders;
  CellTable& table = tables.emplace_back(job);
  // Only a key with more than a block of values is opened in a later share.
  while (std::ssize(tables) < workers) tables.emplace_back(job, n / kBlock);
  for (CellTable& each : tables) feeders.emplace_back(job, each);
  table.reset_all();
  parallel(workers, [&](int worker) {
    if (worker > 0)
      feeders[worker].defer_open_blocks(&before[worker * limit], expected / (workers - 1));
    feeders[worker].feed(share_begin(job.ids, workers, worker),
                         share_begin(job.ids, workers, worker + 1));
  });

  int64_t deferred = 0;
  for (const Feeder& feeder : feeders) deferred += std::ssize(feeder.deferred().keys);
  const int finishers = workers_for(deferred * (table.row_bytes() + tuning::kRowOverheadBytes),
                                    tuning::kRowBytesPerWorker);
  finish_by_ranges(job, table, feeders[0].log(), finishers,
                   sample_deferred(feeders, deferred / kDeferredSampleSize + 1),
                   [&](Feeder& feeder, KeyRange range) {
                     for (int next = 1; next < workers; ++next) {
                       feeder.continue_with(feeders[next], range);
                     }
                   });
  return true;
}

void fold_key_ranges(const TableFold& job, std::span<const uint32_t> sorted_sample) {
  CellTable table(job);
  KeyedRows log;
  finish_by_ranges(job, table, log, job.workers, sorted_sample,
                   [&](Feeder& feeder, KeyRange range) {
                     table.reset(range.low, range.high());
                     feeder.feed(range);
                   });
}

}  // namespace keyfold::cpu
