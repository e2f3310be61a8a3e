// Grouping: a stable sort of positions by key. One parallel pass partitions them into buckets by
// their high bits; each bucket, which fits in cache, is then finished by itself.
#include <bit>
#include <cstring>
#include <numeric>
#include <utility>

#include "cpu/kernels.h"
#include "cpu/keys/cursors.h"
#include "cpu/keys/groups.h"
#include "cpu/keys/reader.h"
#include "cpu/rows/convert.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/prefetch.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

constexpr int kMostBucketBits = 10;
constexpr int kLeastEntriesPerBucketBits = 12;
constexpr int kDigitBits = 11;
constexpr int64_t kShortBucket = 48;
constexpr int64_t kLongBucket = 64 << 10;
constexpr int64_t kLeastSearchedRun = 64;
constexpr int64_t kEntryBytesAhead = 1024;

int bits_for(uint64_t value) { return static_cast<int>(std::bit_width(value)); }

// Loops that store where a key says are unrolled, which nearly doubles their speed on AMD's cores.
template <class Counter, class BucketOf>
void count_each(int64_t n, Counter* counts, BucketOf bucket_of) {
#pragma GCC unroll 8
  for (int64_t i = 0; i < n; ++i) ++counts[bucket_of(i)];
}

/// Calls store(i, cursors[bucket_of(i)]++) for i below n, the slots of a whole tile first. A store
/// whose address waits for a cursor makes the processor hold back later reads of all the cursors,
/// and with few or skewed keys the interleaved loop is three times as slow.
template <class Word, class Cursor, class BucketOf, class Store>
void place_by_tiles(int64_t n, Cursor* cursors, BucketOf bucket_of, Store store) {
  std::array<Word, kKeyTile> slots;
  for (int64_t first = 0; first < n; first += kKeyTile) {
    const int64_t size = std::min(kKeyTile, n - first);
#pragma GCC unroll 8
    for (int64_t i = 0; i < size; ++i)
      slots[i] = static_cast<Word>(cursors[bucket_of(first + i)]++);
#pragma GCC unroll 8
    for (int64_t i = 0; i < size; ++i) store(first + i, slots[i]);
  }
}

/// Whether those ids all equal the one before them, as far as their bytes show at a glance.
bool repeats_one_id(const Tensor& ids, int64_t first, int64_t n) {
  const int64_t bytes = itemsize(ids.dtype());
  if (first == 0 || ids.strides()[0] != bytes) return false;
  const std::byte* tile = ids.data<std::byte>() + first * bytes;
  return memcmp(tile - bytes, tile, n * bytes) == 0;
}

/// Writes the offsets of the keys above `previous`, up to the last of an ascending tile.
template <class Word>
void mark_starts(const Word* keys, int64_t first, int64_t size, Word previous, int64_t* offsets) {
  const Word last = keys[size - 1];
  if (last - previous <= static_cast<Word>(size / kLeastSearchedRun)) {
    for (Word key = last; key > previous; --key) {
      offsets[key] = first + (std::lower_bound(keys, keys + size, key) - keys);
    }
    return;
  }
  // Without branches: mark where each key first occurs, and let absent keys take the next mark.
  int64_t next = first + size;
  std::fill(offsets + previous + 1, offsets + last + 1, next);
  const int64_t fresh = std::upper_bound(keys, keys + size, previous) - keys;
#pragma GCC unroll 8
  for (int64_t i = size - 1; i >= fresh; --i) offsets[keys[i]] = first + i;
  for (Word key = last; key > previous; --key) offsets[key] = next = std::min(next, offsets[key]);
}

/// Finds the offsets of ids that are already in order, or returns false early.
template <class Word>
bool offsets_if_sorted(const Ids& ids, int64_t* offsets) {
  const KeyReader<Word> reader(ids);
  const int64_t n = ids.values.size();
  const int64_t limit = ids.rule.limit;
  const int workers = workers_for(n, tuning::kIdsPerWorker);
  // Worker w writes the offsets of the keys above bounds[w], up to bounds[w + 1].
  std::vector<Word> bounds(workers + 1, static_cast<Word>(limit));
  bounds[0] = 0;
  for (int worker = 1; worker < workers; ++worker) {
    reader.read(part_begin(n, workers, worker) - 1, 1, &bounds[worker]);
  }
  std::array<Word, 16> head;
  const int64_t head_size = std::min<int64_t>(n, head.size());
  reader.read(0, head_size, head.data());
  if (!std::is_sorted(head.begin(), head.begin() + head_size)) return false;
  if (!std::is_sorted(bounds.begin(), bounds.end())) return false;

  std::atomic<bool> sorted = true;
  offsets[0] = 0;
  parallel_ranges(workers, n, [&](int worker, int64_t begin, int64_t end) {
    Word previous = bounds[worker];
    std::array<Word, kKeyTile> tile;
    const Word* keys = tile.data();
    for (int64_t first = begin; first < end && sorted; first += kKeyTile) {
      const int64_t size = std::min(kKeyTile, end - first);
      if (repeats_one_id(ids.values, first, size)) continue;
      reader.read(first, size, tile.data());
      Word falls = keys[0] < previous || keys[size - 1] > bounds[worker + 1] ? 1 : 0;
      for (int64_t i = 1; i < size; ++i) falls |= keys[i] < keys[i - 1] ? 1 : 0;
      if (falls != 0) {
        sorted = false;
        return;
      }
      mark_starts(keys, first, size, std::exchange(previous, keys[size - 1]), offsets);
    }
    std::fill(offsets + previous + 1, offsets + bounds[worker + 1] + 1, end);
  });
  return sorted;
}

int bucket_bits_for(int64_t n) {
  return std::clamp(bits_for(n) - kLeastEntriesPerBucketBits, 0, kMostBucketBits);
}

/// Keys run from 0 to `dropped`. Word holds a position, or the bits of a key below its bucket's.
template <class Word, class Key = Word>
class Sorter {
 public:
  Sorter(const Ids& ids, int64_t dropped, bool compact)
      : size_(ids.values.size()), dropped_(dropped), keys_(allocate({size_}, kTypeOf<Key>)) {
    const int key_bits = bits_for(dropped);
    const int bucket_bits = bucket_bits_for(size_);
    const int workers = workers_for(size_, tuning::kIdsPerWorker);
    const bool has_few_counters =
        workers <= tuning::kFewWorkers || dropped <= size_ / (workers * tuning::kIdsPerSortCounter);
    const bool single_pass =
        !compact &&
        ((dropped <= 1 << tuning::kSinglePassKeyBits && has_few_counters) || bucket_bits < 4);
    shift_ = single_pass ? 0 : std::max(key_bits - bucket_bits, compact ? 0 : 1);
    buckets_ = (dropped >> shift_) + 1;
    workers_ = workers_for(size_, std::max(tuning::kIdsPerWorker, buckets_ / 2));
    count_buckets(ids);
  }

  /// Fills `offsets`, which has an entry for every key.
  Groups dense(const Tensor& offsets, bool keeps_keys) {
    const Tensor kept = keeps_keys ? keys_ : Tensor();
    auto* starts = offsets.data_as<int64_t>();
    if (shift_ == 0) {
      cursors_.assign_slots(0, starts);
      const Tensor order = allocate({size_}, kTypeOf<Word>);
      partition(order.data_as<Word>(), [](Word, Word position) { return position; });
      return {size_, offsets, order, {}, kept};
    }
    partition_entries();
    if (keeps_keys) keys_ = allocate({size_}, kTypeOf<Word>);
    std::vector<int> helpers(buckets_);
    for (int64_t bucket = 0; bucket < buckets_; ++bucket) helpers[bucket] = helpers_for(bucket);
    parallel_tasks(workers_, buckets_, [&](int, int64_t bucket) {
      if (helpers[bucket] == 1) place(bucket, starts);
    });
    for (int64_t bucket = 0; bucket < buckets_; ++bucket) {
      if (helpers[bucket] > 1) place_together(bucket, helpers[bucket], starts);
    }
    return {size_, offsets, keys_, {}, kept};
  }

  Groups compact() {
    partition_entries();
    std::vector<int64_t> firsts(buckets_ + 1);
    parallel_tasks(workers_, buckets_, [&](int, int64_t bucket) { firsts[bucket] = sort(bucket); });
    std::exclusive_scan(firsts.begin(), firsts.end(), firsts.begin(), int64_t{0});
    const bool any_dropped =
        starts_[buckets_ - 1] < size_ && entries_[size_ - 1].key == static_cast<Word>(dropped_);
    const int64_t count = firsts.back() - (any_dropped ? 1 : 0);
    const Tensor offsets = allocate({count + 1}, DType::Int64);
    // Fresh pages cost as much as the sort, so the first array of keys becomes one of the results.
    constexpr bool kOrderFits = sizeof(Key) == sizeof(Word);
    const Tensor order = kOrderFits ? keys_ : allocate({size_}, kTypeOf<Word>);
    const Tensor keys = kOrderFits ? allocate({firsts.back()}, DType::Int64) : keys_;
    offsets.data_as<int64_t>()[count] = size_;
    parallel_tasks(workers_, buckets_, [&](int, int64_t bucket) {
      int64_t group = firsts[bucket];
      for (int64_t slot = starts_[bucket]; slot < starts_[bucket + 1]; ++slot) {
        order.data_as<Word>()[slot] = entries_[slot].position;
        if (slot > starts_[bucket] && entries_[slot].key == entries_[slot - 1].key) continue;
        offsets.data_as<int64_t>()[group] = slot;
        keys.data_as<int64_t>()[group++] =
            bucket << shift_ | static_cast<int64_t>(entries_[slot].key);
      }
    });
    return {size_, offsets, order, keys.view({count}, keys.strides())};
  }

 private:
  template <class T>
  static constexpr DType kTypeOf = sizeof(T) == 4 ? DType::UInt32 : DType::Int64;

  struct Entry {
    Word key;
    Word position;
  };

  void count_buckets(const Ids& ids) {
    const KeyReader<Key> reader(ids, static_cast<Key>(dropped_));
    cursors_ = Cursors<Word>(workers_, buckets_);
    parallel_ranges(workers_, size_, [&, shift = shift_](int worker, int64_t begin, int64_t end) {
      Word* counts = cursors_.cleared(worker);
      for (int64_t first = begin; first < end; first += kKeyTile) {
        const int64_t n = std::min(kKeyTile, end - first);
        Key* keys = keys_.data_as<Key>() + first;
        reader.read(first, n, keys);
        count_each(n, counts, [keys, shift](int64_t i) { return keys[i] >> shift; });
      }
    });
  }

  template <class Item, class Make>
  void partition(Item* items, Make make) {
    parallel_ranges(workers_, size_, [&](int worker, int64_t begin, int64_t end) {
      const Key* keys = keys_.data_as<Key>() + begin;
      place_by_tiles<Word>(
          end - begin, cursors_.of(worker),
          [=, shift = shift_](int64_t i) { return keys[i] >> shift; },
          [=](int64_t i, Word slot) {
            prefetch(items + slot, kLineBytes);
            items[slot] = make(static_cast<Word>(keys[i]), static_cast<Word>(begin + i));
          });
    });
  }

  /// After this the keys live in the entries, and their array is free to become the order.
  void partition_entries() {
    starts_.assign(buckets_ + 1, size_);
    cursors_.assign_slots(0, starts_.data());
    entries_ = Scratch<Entry>(size_);
    partition(entries_.data(), [](Word key, Word position) { return Entry{key, position}; });
  }

  /// A counting sort of one bucket, which counts in the bucket's own part of `offsets`.
  void place(int64_t bucket, int64_t* offsets) {
    const Entry* begin = entries_.data() + starts_[bucket];
    const Entry* end = entries_.data() + starts_[bucket + 1];
    int64_t* first = offsets + (bucket << shift_);
    int64_t* last = offsets + std::min((bucket + 1) << shift_, dropped_ + 1);
    std::fill(first, last, 0);
    Word* order = keys_.data_as<Word>();
    const Word* own_order = order + starts_[bucket];
    const auto fetch = [=](int64_t i) {
      prefetch(begin + i, kEntryBytesAhead);
      prefetch(own_order + i);
    };
    const auto key_at = [=](int64_t i) { return begin[i].key; };
    for_each_by_lines(end - begin, fetch, [=](int64_t i) { ++offsets[key_at(i)]; });
    std::exclusive_scan(first, last, first, starts_[bucket]);
    place_by_tiles<Word>(end - begin, offsets, key_at,
                         [=](int64_t i, Word slot) { order[slot] = begin[i].position; });
    // Each cursor has come to the start of the next key.
    std::shift_right(first, last, 1);
    *first = starts_[bucket];
  }

  /// A bucket with more than a worker's share of the entries is placed by several.
  int helpers_for(int64_t bucket) const {
    const int64_t n = starts_[bucket + 1] - starts_[bucket];
    if (n <= size_ / workers_) return 1;
    return workers_for(n, std::max(tuning::kIdsPerWorker, int64_t{4} << shift_));
  }

  void place_together(int64_t bucket, int helpers, int64_t* offsets) {
    const Entry* entries = entries_.data() + starts_[bucket];
    const int64_t n = starts_[bucket + 1] - starts_[bucket];
    const int64_t low = bucket << shift_;
    const Cursors<Word> cursors(helpers, std::min((bucket + 1) << shift_, dropped_ + 1) - low);
    parallel_ranges(helpers, n, [&](int helper, int64_t begin, int64_t end) {
      count_each(end - begin, cursors.cleared(helper),
                 [=](int64_t i) { return entries[begin + i].key - low; });
    });
    cursors.assign_slots(starts_[bucket], offsets + low);
    parallel_ranges(helpers, n, [&](int helper, int64_t begin, int64_t end) {
      place_by_tiles<Word>(
          end - begin, cursors.of(helper), [=](int64_t i) { return entries[begin + i].key - low; },
          [=, order = keys_.data_as<Word>()](int64_t i, Word slot) {
            order[slot] = entries[begin + i].position;
          });
    });
  }

  /// Sorts one bucket's entries, and returns how many different keys it holds.
  int64_t sort(int64_t bucket) {
    Entry* entries = entries_.data() + starts_[bucket];
    const int64_t n = starts_[bucket + 1] - starts_[bucket];
    if (n == 0) return 0;
    const auto before = [](const Entry& a, const Entry& b) {
      return a.key != b.key ? a.key < b.key : a.position < b.position;
    };
    if (n <= kShortBucket) {
      std::sort(entries, entries + n, before);
    } else if (!std::is_sorted(entries, entries + n, before)) {
      if (n <= kLongBucket) {
        radix_sort(entries, n, Scratch<Entry>(n).data());
      } else {
        sort_in_halves(entries, n,
                       reinterpret_cast<Entry*>(keys_.data_as<Key>() + starts_[bucket]));
      }
    }
    int64_t distinct = 1;
    for (int64_t i = 1; i < n; ++i) distinct += entries[i].key != entries[i - 1].key ? 1 : 0;
    return distinct;
  }

  /// One outlying key puts all the others in one bucket. The bucket's own part of the old keys has
  /// room for half of its entries, and so it needs no more memory.
  static void sort_in_halves(Entry* entries, int64_t n, Entry* spare) {
    const auto before = [](const Entry& a, const Entry& b) { return a.key < b.key; };
    const int64_t half = n / 2;
    radix_sort(entries, half, spare);
    radix_sort(entries + half, half, spare);
    Entry* end = entries + n;
    if (n % 2 != 0)
      std::rotate(std::upper_bound(entries + half, end - 1, end[-1], before), end - 1, end);
    std::copy_n(entries, half, spare);
    const Entry* right = entries + half;
    for (const Entry* left = spare; left != spare + half; ++entries) {
      const bool takes_right = right != end && before(*right, *left);
      *entries = *(takes_right ? right : left);
      right += takes_right ? 1 : 0;
      left += takes_right ? 0 : 1;
    }
  }

  /// Digits cover only bits in which the keys differ: packed coordinates have long constant runs.
  static void radix_sort(Entry* entries, int64_t n, Entry* spare) {
    Word varying = 0;
    for (int64_t i = 0; i < n; ++i) varying |= entries[i].key ^ entries[0].key;
    const int widest = std::min(kDigitBits, bits_for(n));
    Entry* from = entries;
    Entry* to = spare;
    std::array<Word, 1 << kDigitBits> slots;
    for (; varying != 0; std::swap(from, to)) {
      const int low = std::countr_zero(varying);
      const int run = std::countr_one(varying >> low);
      const auto bits = run < widest ? widest : ceil_div(run, ceil_div(run, widest));
      const Word mask = (Word{1} << bits_for(varying >> low & ((Word{1} << bits) - 1))) - 1;
      varying &= ~(mask << low);
      std::fill_n(slots.begin(), mask + 1, 0);
      const auto digit_at = [=](int64_t i) { return from[i].key >> low & mask; };
      count_each(n, slots.data(), digit_at);
      std::exclusive_scan(slots.begin(), slots.begin() + mask + 1, slots.begin(), Word{0});
      place_by_tiles<Word>(n, slots.data(), digit_at,
                           [=](int64_t i, Word slot) { to[slot] = from[i]; });
    }
    if (from != entries) std::copy_n(from, n, entries);
  }

  int64_t size_;
  int64_t dropped_;
  Tensor keys_;
  int shift_ = 0;
  int64_t buckets_ = 0;
  int workers_ = 1;
  Cursors<Word> cursors_;
  std::vector<int64_t> starts_;
  Scratch<Entry> entries_;
};

template <class Word>
Groups group_as(const Ids& ids, int64_t dropped, GroupLayout layout) {
  if (layout == GroupLayout::Compact) return Sorter<Word>(ids, dropped, true).compact();
  const Tensor offsets = allocate({dropped + 1}, DType::Int64);
  if (offsets_if_sorted<Word>(ids, offsets.data_as<int64_t>())) return {ids.values.size(), offsets};
  return Sorter<Word>(ids, dropped, false)
      .dense(offsets, layout == GroupLayout::Kept && sizeof(Word) == 4);
}

Groups sort_into_groups(const Ids& ids, GroupLayout layout) {
  const int64_t n = ids.values.size();
  const bool compact =
      layout == GroupLayout::Compact || ids.rule.limit / tuning::kMostKeysPerId > n + kShortBucket;
  const int64_t dropped = compact ? largest_key(ids) + 1 : ids.rule.limit;
  if (compact && n <= highest<int32_t>() && dropped > highest<int32_t>() &&
      bits_for(dropped) - bucket_bits_for(n) <= 32) {
    return Sorter<uint32_t, uint64_t>(ids, dropped, true).compact();
  }
  if (compact) layout = GroupLayout::Compact;
  return n <= highest<uint32_t>() && dropped <= highest<int32_t>()
             ? group_as<uint32_t>(ids, dropped, layout)
             : group_as<uint64_t>(ids, dropped, layout);
}

int64_t longest_group(const Groups& groups) {
  const int64_t* offsets = groups.offsets.data_as<int64_t>();
  std::vector<int64_t> longest(workers_for(groups.count(), tuning::kIdsPerWorker));
  parallel_ranges(static_cast<int>(longest.size()), groups.count(),
                  [&](int worker, int64_t begin, int64_t end) {
                    longest[worker] = std::transform_reduce(offsets + begin + 1, offsets + end + 1,
                                                            offsets + begin, int64_t{0},
                                                            std::ranges::max, std::minus());
                  });
  return std::ranges::max(longest);
}

}  // namespace

Groups group(const Ids& ids, GroupLayout layout) {
  Groups groups = sort_into_groups(ids, layout);
  if (layout == GroupLayout::Kept) groups.longest = longest_group(groups);
  return groups;
}

Tensor ungroup(const Groups& groups) {
  Tensor keys = allocate({groups.size}, DType::Int64);
  const int64_t* offsets = groups.offsets.data_as<int64_t>();
  const int workers = workers_for(groups.size, tuning::kIdsPerWorker);
  parallel_ranges(workers, groups.size, [&](int, int64_t begin, int64_t end) {
    int64_t each = std::upper_bound(offsets, offsets + groups.count() + 1, begin) - offsets - 1;
    for (int64_t slot = begin; slot < end; ++each) {
      const bool dropped = each == groups.count();
      const int64_t stop = dropped ? end : std::min(end, offsets[each + 1]);
      const int64_t key = dropped ? kDropped : key_of(groups, each);
      for (; slot < stop; ++slot) keys.data_as<int64_t>()[position_at(groups, slot)] = key;
    }
  });
  return keys;
}

}  // namespace keyfold::cpu
