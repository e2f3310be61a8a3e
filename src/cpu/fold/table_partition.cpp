// A fold by table on many workers. Cold keys go through the table's kernel, a bucket in each task.
// A hot key's blocks are folded side by side, and join the table at the end.
#include <deque>

#include "cpu/fold/grouped_rows.h"
#include "cpu/fold/table_feeder.h"
#include "cpu/fold/table_strategies.h"
#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

struct HotKey {
  uint32_t key = 0;
  int64_t count = 0;            ///< Of the rounds so far, this one included.
  int64_t earlier = 0;          ///< Of those before this one.
  std::vector<std::byte> sums;  ///< A row for each block.
};

/// Some values of one hot key, counted over all rounds. No block is in two tasks of a round.
struct HotTask {
  int hot;
  int64_t begin;
  int64_t end;
};

class PartitionFolder {
 public:
  PartitionFolder(const TableFold& job, std::span<const uint32_t> hot_keys)
      : job_(job),
        table_(job),
        terms_(job.fold, job.kernel.lanes),
        partition_(job.ids, terms_.row_bytes(), job.workers, hot_keys) {
    table_.reset_all();
    for (int bucket = 0; bucket < partition_.cold_buckets(); ++bucket)
      feeders_.emplace_back(job, table_);
    for (const uint32_t key : partition_.hot_keys()) {
      hot_.push_back(
          {.key = key, .sums = {table_.cell(key), table_.cell(key) + table_.row_bytes()}});
    }
  }

  void run() {
    const int cold = partition_.cold_buckets();
    while (partition_.next_round([this](const Partition::Placement& tile) { place_terms(tile); })) {
      const std::vector<HotTask> hot_tasks = plan_hot_tasks();
      parallel_tasks(job_.workers, cold + std::ssize(hot_tasks), [&](int, int64_t task) {
        if (task >= cold) return fold_hot(hot_tasks[task - cold]);
        feeders_[task].feed(partition_, static_cast<int>(task));
      });
    }
    table_.finish(collect_blocks());
  }

 private:
  void place_terms(const Partition::Placement& tile) const {
    TermTile buffers;
    const int64_t bytes = terms_.row_bytes();
    for (int64_t done = 0; done < tile.size; done += terms_.most_read()) {
      const int64_t n = std::min(terms_.most_read(), tile.size - done);
      place_rows(terms_.read(tile.first + done, n, tile.keys + done, buffers), bytes, bytes,
                 tile.slots + done, n, tile.items);
    }
  }

  std::vector<HotTask> plan_hot_tasks() {
    const int64_t step = ceil_div(tuning::kChunkBytes, terms_.row_bytes() * kBlock) * kBlock;
    std::vector<HotTask> tasks;
    for (int hot = 0; hot < std::ssize(hot_); ++hot) {
      HotKey& each = hot_[hot];
      each.earlier = each.count;
      each.count += partition_.size(partition_.cold_buckets() + hot);
      if (each.count == each.earlier) continue;
      each.sums.resize(ceil_div(each.count, kBlock) * table_.row_bytes());
      for (int64_t begin = each.earlier; begin < each.count; begin = tasks.back().end) {
        tasks.push_back({hot, begin, std::min(begin / kBlock * kBlock + step, each.count)});
      }
    }
    return tasks;
  }

  void fold_hot(const HotTask& task) {
    const Fold& fold = job_.fold;
    const int64_t width = fold.out.shape()[2];
    const RowKernel kernel =
        row_kernel(fold.combine, fold.accumulator, fold.accumulator, false, width);
    HotKey& hot = hot_[task.hot];
    int64_t next = task.begin;
    const auto fold_piece = [&](const Partition::Piece& piece) {
      for (int64_t done = 0; done < piece.size;) {
        const int64_t n = std::min(piece.size - done, kBlock - next % kBlock);
        std::byte* sum = &hot.sums[next / kBlock * table_.row_bytes()];
        // The first block goes on from the key's cell, which may hold a start.
        const Run run = {0, static_cast<int32_t>(n), next > 0 && next % kBlock == 0 ? nullptr : sum,
                         sum};
        kernel({piece.items + done * terms_.row_bytes(), terms_.row_bytes(), kRowsInTurn.data(),
                nullptr, 1, width, &run, 1});
        done += n;
        next += n;
      }
    };
    partition_.for_each_piece(partition_.cold_buckets() + task.hot, fold_piece,
                              task.begin - hot.earlier, task.end - hot.earlier);
  }

  /// The blocks of all keys that have more than one. Hot keys get their states.
  KeyedRows collect_blocks() {
    KeyedRows log;
    for (Feeder& feeder : feeders_) log.append(feeder.log());
    std::vector<KeyedRows> last_blocks(log.keys.empty() ? 0 : table_.workers());
    if (!last_blocks.empty()) {
      parallel_ranges(table_.workers(), table_.limit(),
                      [&](int worker, int64_t first, int64_t last) {
                        table_.log_last_blocks(first, last, last_blocks[worker]);
                      });
    }
    for (const KeyedRows& each : last_blocks) log.append(each);
    for (HotKey& hot : hot_) {
      if (hot.count == 0) continue;
      table_.state(hot.key) = state_after(hot.count);
      memcpy(table_.cell(hot.key), hot.sums.data(), table_.row_bytes());
      if (hot.count <= kBlock) continue;
      log.append(
          {std::vector<uint32_t>(ceil_div(hot.count, kBlock), hot.key), std::move(hot.sums)});
    }
    return log;
  }

  const TableFold& job_;
  CellTable table_;
  TermReader terms_;
  Partition partition_;
  std::deque<Feeder> feeders_;
  std::vector<HotKey> hot_;
};

}  // namespace

void fold_partitioned(const TableFold& job, std::span<const uint32_t> hot_keys) {
  PartitionFolder(job, hot_keys).run();
}

}  // namespace keyfold::cpu
