// Counting. Each worker fills a histogram of its own, unless those would outweigh the ids.
#include <utility>

#include "cpu/kernels.h"
#include "cpu/keys/groups.h"
#include "cpu/keys/partition.h"
#include "cpu/keys/reader.h"
#include "cpu/keys/renumber.h"
#include "cpu/keys/sample.h"
#include "cpu/rows/convert.h"
#include "cpu/runtime/machine.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/prefetch.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

// Neighbouring ids go to different copies of a small histogram, so that a repeated id does not
// wait for its own last increment.
constexpr int64_t kCopies = 4;
constexpr int64_t kPrefetchBytes = 2048;
constexpr int64_t kChunk = 64 << 10;

/// Bin `limit` collects the ids that are out of range. With kClean they are few and the ids lie
/// side by side, so a branch is cheaper than a select.
template <class Id, class Counter, bool kClean = false>
void tally(const std::byte* ids, int64_t given_stride, int64_t n, const IdRule& rule, Counter* bins,
           int64_t copy_stride) {
  const int64_t stride = kClean ? int64_t{sizeof(Id)} : given_stride;
  const auto low = static_cast<uint64_t>(rule.low);
  const auto limit = static_cast<uint64_t>(rule.limit);
  Counter outside = 0;
  const auto count = [&](const std::byte* address, Counter* copy) {
    Id id = *reinterpret_cast<const Id*>(address);
    if constexpr (std::is_same_v<Id, uint64_t>) id = std::min<Id>(id, highest<int64_t>());
    const uint64_t bin = static_cast<uint64_t>(id) - low;
    if constexpr (!kClean) {
      ++copy[std::min(bin, limit)];
    } else if (__builtin_expect(bin < limit, 1)) {
      ++copy[bin];
    } else {
      ++outside;
    }
  };
  std::array<Counter*, kCopies> copies;
  for (int64_t copy = 0; copy < kCopies; ++copy) copies[copy] = bins + copy * copy_stride;
  // Reading both halves at once keeps more of memory's latency in flight.
  const int64_t half = n / 16 * 8;
  const std::byte* middle = ids + half * stride;
  for (int64_t i = 0; i < half; i += 8) {
    prefetch(ids + i * stride, kPrefetchBytes);
    prefetch(middle + i * stride, kPrefetchBytes);
#pragma GCC unroll 8
    for (int lane = 0; lane < 8; ++lane) {
      count(ids + (i + lane) * stride, copies[lane % 2]);
      count(middle + (i + lane) * stride, copies[2 + lane % 2]);
    }
  }
  for (int64_t i = 2 * half; i < n; ++i) count(ids + i * stride, bins);
  bins[limit] += outside;
}

template <class Counter>
void count_range(const Ids& ids, int64_t begin, int64_t end, Counter* bins, int64_t copy_stride) {
  const IdRule& rule = ids.rule;
  const auto [any, clean] = visit_integer(ids.values.dtype(), []<class Id>() {
    return std::pair(&tally<Id, Counter>, &tally<Id, Counter, sizeof(Counter) == 4>);
  });
  const int64_t stride = ids.values.strides()[0];
  const KeyReader<uint64_t> reader(ids);
  if (rule.wrap) {
    return for_each_key_tile(reader, begin, end, [&](int64_t, int64_t n, const uint64_t* keys) {
      tally<int64_t>(reinterpret_cast<const std::byte*>(keys), 8, n, rule, bins, copy_stride);
      return true;
    });
  }
  int64_t outside = 0;
  for (int64_t first = begin; first < end; first += kChunk) {
    const int64_t n = std::min(kChunk, end - first);
    const bool is_clean = stride == itemsize(ids.values.dtype()) && outside < kChunk / 32;
    (is_clean ? clean : any)(ids.values.data<std::byte>() + first * stride, stride, n, rule, bins,
                             copy_stride);
    outside = 0;
    for (int64_t copy = 0; copy < kCopies; ++copy) {
      outside += std::exchange(bins[copy * copy_stride + rule.limit], 0);
    }
    if (outside > 0 && !(rule.drop_below && rule.drop_above)) {
      for_each_key_tile(reader, first, first + n, [](auto...) { return true; });
    }
  }
}

template <class Counter>
void count_dense(const Ids& ids, const Tensor& out) {
  const int64_t n = ids.values.size();
  const int64_t bins = ids.rule.limit;
  const int workers = workers_for(n, std::max(tuning::kIdsPerWorker, bins / 4));
  const int64_t copies =
      bins <= tuning::kMostBinsToCopy && n >= tuning::kIdsPerWorker ? kCopies : 1;
  // An odd number of cache lines apart, so that equal bins of two copies do not alias.
  const int64_t spacing = (ceil_div(bins + 1, 16) | 1) * 16;
  const Scratch<Counter> histograms(workers * copies * spacing);
  parallel_ranges(workers, n, [&](int worker, int64_t begin, int64_t end) {
    Counter* own = histograms.data() + worker * copies * spacing;
    std::fill_n(own, copies * spacing, 0);
    count_range(ids, begin, end, own, copies > 1 ? spacing : 0);
  });

  const Converter store = converter(dtype_of<Counter>(), out.dtype());
  const int64_t width = itemsize(out.dtype());
  parallel_ranges(workers_for(bins * workers * copies, tuning::kCopiedBytesPerWorker / 4), bins,
                  [&](int, int64_t begin, int64_t end) {
                    for (int64_t first = begin; first < end; first += kKeyTile) {
                      const int64_t size = std::min(kKeyTile, end - first);
                      Counter* totals = histograms.data() + first;
                      for (int64_t other = 1; other < workers * copies; ++other) {
                        for (int64_t bin = 0; bin < size; ++bin)
                          totals[bin] += totals[other * spacing + bin];
                      }
                      store(totals, sizeof(Counter), out.data<std::byte>() + first * width, width,
                            size);
                    }
                  });
}

/// Bytes keep a large histogram in cache. A bin that wraps is noted, and made up for at the end.
template <class Counter>
void count_in_bytes(const Ids& ids, int workers, Counter* out) {
  const int64_t bins = ids.rule.limit;
  const int64_t spacing = (ceil_div(bins + 1, kLineBytes) | 1) * kLineBytes;
  const Scratch<uint8_t> histograms(workers * spacing);
  std::vector<std::vector<uint32_t>> wraps(workers);
  parallel_ranges(workers, ids.values.size(), [&](int worker, int64_t begin, int64_t end) {
    const KeyReader<uint32_t> reader(ids);
    uint8_t* const own = histograms.data() + worker * spacing;
    std::fill_n(own, spacing, 0);
    std::vector<uint32_t> wrapped;
    for_each_key_tile(reader, begin, end, [&](int64_t first, int64_t n, const uint32_t* keys) {
      const auto fetch = [reader, first](int64_t i) { reader.fetch_ahead(first + i); };
      for_each_by_lines(n, fetch, [&wrapped, own, keys](int64_t i) {
        if (++own[keys[i]] == 0) [[unlikely]] {
          wrapped.push_back(keys[i]);
        }
      });
      return true;
    });
    wraps[worker] = std::move(wrapped);
  });
  parallel_ranges(workers_for(bins * (workers + 8), tuning::kCopiedBytesPerWorker), bins,
                  [&](int, int64_t begin, int64_t end) {
                    for (int64_t first = begin; first < end; first += kKeyTile) {
                      const int64_t n = std::min(kKeyTile, end - first);
                      std::array<uint32_t, kKeyTile> totals = {};
                      for (int worker = 0; worker < workers; ++worker) {
                        const uint8_t* own = histograms.data() + worker * spacing + first;
                        for (int64_t i = 0; i < n; ++i) totals[i] += own[i];
                      }
                      std::copy_n(totals.begin(), n, out + first);
                    }
                  });
  for (const std::vector<uint32_t>& wrapped : wraps) {
    for (const uint32_t key : wrapped) {
      if (key < bins) out[key] += 256;
    }
  }
}

/// Makes `out` all zeros, of which at most `keys` will change.
void clear(const Tensor& out, bool out_is_new, int64_t keys) {
  const int64_t width = itemsize(out.dtype());
  return out_is_new && allocates_zeros(out.size() * width) ? expect_writes(out, keys, width)
                                                           : fill(out, {});
}

template <class Counter>
void count_partitioned(const Ids& ids, int workers, Counter* bins) {
  const KeySample sample(ids, sample_size(ids.values.size(), workers));
  Partition partition(ids, 0, workers, sample.hot_keys(workers));
  const int cold = partition.cold_buckets();
  while (partition.next_round({})) {
    parallel_tasks(workers, cold, [&](int, int64_t bucket) {
      partition.for_each_piece(static_cast<int>(bucket), [&](const Partition::Piece piece) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < piece.size; ++i) ++bins[piece.keys[i]];
      });
    });
    for (int hot = 0; hot < std::ssize(partition.hot_keys()); ++hot) {
      bins[partition.hot_keys()[hot]] += static_cast<Counter>(partition.size(cold + hot));
    }
  }
}

bool try_count_renumbered(const Ids& ids, const Tensor& out, bool out_is_new) {
  const int64_t n = ids.values.size();
  if (!may_renumber(n, ids.rule.limit) || !KeySample(ids, sample_size(n, 1)).has_few_keys())
    return false;
  const std::optional<Renumbered> renumbered = try_renumber(ids);
  if (!renumbered) return false;
  const int64_t keys = renumbered->ids.rule.limit;
  const Tensor counts = allocate({keys}, out.dtype());
  count(renumbered->ids, counts);
  clear(out, out_is_new, keys);
  const Tensor column = out.reshape({1, out.size(), 1});
  assign({counts.reshape({1, keys, 1}), column, column}, renumbered->keys);
  return true;
}

void count_groups(const Groups& groups, const Tensor& out, bool out_is_new) {
  if (groups.keys.has_storage()) clear(out, out_is_new, groups.count());
  const int64_t* offsets = groups.offsets.data_as<int64_t>();
  parallel_ranges(workers_for(groups.count(), tuning::kIdsPerWorker), groups.count(),
                  [&](int, int64_t begin, int64_t end) {
                    for (int64_t each = begin; each < end; ++each) {
                      const int64_t size = offsets[each + 1] - offsets[each];
                      if (out.dtype() == DType::Int32) {
                        out.data_as<int32_t>()[key_of(groups, each)] = static_cast<int32_t>(size);
                      } else {
                        out.data_as<int64_t>()[key_of(groups, each)] = size;
                      }
                    }
                  });
}

}  // namespace

void count(Keys keys, const Tensor& out, bool out_is_new) {
  if (const Groups* groups = keys.as<Groups>()) return count_groups(*groups, out, out_is_new);
  const Ids ids = backend().ids_of(keys, out.size());
  const int64_t n = ids.values.size();
  if (try_count_renumbered(ids, out, out_is_new)) return;
  if (ids.rule.limit / tuning::kMostKeysPerId > n + kKeyTile) {
    return count_groups(group(ids, GroupLayout::Compact), out, out_is_new);
  }
  const int workers = workers_for(n, tuning::kIdsPerWorker);
  const int64_t bins = ids.rule.limit;
  const auto with_counters = [&](auto run) {
    return out.dtype() == DType::Int32 ? run(out.data_as<int32_t>()) : run(out.data_as<int64_t>());
  };
  const bool are_few = workers <= tuning::kFewWorkers;
  const bool is_large = bins * 4 > this_machine().l2_bytes ||
                        (!are_few && bins * workers > n / tuning::kIdsPerHistogramBin);
  if (is_large && bins <= highest<int32_t>()) {
    if (are_few || workers * bins <= n * tuning::kMostHistogramBytesPerId) {
      return with_counters([&](auto* counters) { count_in_bytes(ids, workers, counters); });
    }
    clear(out, out_is_new, n);
    return with_counters([&](auto* counters) { count_partitioned(ids, workers, counters); });
  }
  return n <= highest<int32_t>() ? count_dense<int32_t>(ids, out) : count_dense<int64_t>(ids, out);
}

}  // namespace keyfold::cpu
