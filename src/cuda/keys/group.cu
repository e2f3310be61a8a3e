// Ids to groups by a radix sort, and back.
#include "cuda/keys/group.h"

#include <bit>

#include "cuda/kernels.h"
#include "cuda/keys/reader.h"
#include "cuda/keys/survey.h"

namespace keyfold::cuda {
namespace {

template <class Word>
struct WritePair {
  Word* keys;
  Word* positions;  ///< Null if there is another payload.
  Word* kept_keys;  ///< Optional, and left unsorted.
  int64_t last_key;

  __device__ void operator()(int64_t position, int64_t key) const {
    const auto word = static_cast<Word>(key == kDropped ? last_key : key);
    keys[position] = word;
    if (kept_keys != nullptr) kept_keys[position] = word;
    if (positions != nullptr) positions[position] = static_cast<Word>(position);
  }
};

struct SortedKeys {
  SortedKeys(const Tensor& sorted, const Ids& ids)
      : keys(sorted), size(sorted.size()), limit(ids.rule.limit) {}

  __device__ int64_t first_of(int64_t key) const {
    return first_where(size, [&](int64_t position) { return keys[position] >= key; });
  }
  /// The limit past the end, as if one more dropped id stood there.
  __device__ int64_t at(int64_t position) const { return position < size ? keys[position] : limit; }
  __device__ bool starts_run(int64_t position) const {
    return position == 0 || keys[position - 1] != at(position);
  }

  Integers keys;
  int64_t size;
  int64_t limit;
};

// A search for each key costs the same whether keys are dense, skewed or far apart.
struct OffsetOfKey {
  SortedKeys sorted;
  int64_t* offsets;

  __device__ void operator()(int64_t key) const { offsets[key] = sorted.first_of(key); }
};

struct OffsetOfPosition {
  SortedKeys sorted;
  int64_t* offsets;

  __device__ void operator()(int64_t position) const {
    offsets[position] =
        sorted.starts_run(position) ? position : sorted.first_of(sorted.at(position));
  }
};

struct MarkRun {
  SortedKeys sorted;
  int64_t* marks;

  __device__ void operator()(int64_t position) const {
    marks[position] = sorted.starts_run(position) && sorted.at(position) < sorted.limit ? 1 : 0;
  }
};

/// The run of dropped ids, which may be empty, gives the last offset.
struct WriteRun {
  SortedKeys sorted;
  const int64_t* runs_before;
  int64_t* offsets;
  int64_t* keys;

  __device__ void operator()(int64_t position) const {
    if (!sorted.starts_run(position)) return;
    offsets[runs_before[position]] = position;
    if (sorted.at(position) < sorted.limit) keys[runs_before[position]] = sorted.at(position);
  }
};

struct KeyOfPosition {
  const int64_t* offsets;
  int64_t groups;
  Integers order;
  Integers group_keys;
  int64_t* keys;

  __device__ void operator()(int64_t sorted) const {
    const int64_t group = first_where(groups, [&](int64_t g) { return offsets[g + 1] > sorted; });
    keys[order[sorted]] = group < groups ? group_keys[group] : kDropped;
  }
};

struct SizeOfGroup {
  const int64_t* offsets;
  Integers keys;
  int64_t* sizes;

  __device__ void operator()(int64_t g) const { sizes[keys[g]] = offsets[g + 1] - offsets[g]; }
};

struct FindLongestGroup {
  static constexpr int kThreads = 256;
  const int64_t* offsets;
  int64_t groups;
  Counter* longest;

  __device__ void operator()() const {
    int64_t most = 0;
    for (int64_t g = grid_thread(); g < groups; g += grid_threads()) {
      most = maximum(most, offsets[g + 1] - offsets[g]);
    }
    const auto found = static_cast<Counter>(largest_in_warp(most));
    if (warp_lane() == 0 && found > *longest) atomicMax(longest, found);
  }
};

int64_t longest_group(const Queue& queue, const Groups& groups) {
  const Scratch<Counter> longest = queue.scratch<Counter>(1);
  queue.set_bytes(longest.get(), 0, sizeof(Counter));
  launch(queue, FindLongestGroup{groups.offsets.data_as<int64_t>(), groups.count(), longest.get()},
         blocks_for(queue, groups.count(), FindLongestGroup::kThreads));
  return static_cast<int64_t>(queue.read(longest.get()));
}

/// Writes the keys to be sorted, and returns how many bits they need.
template <class Word>
int write_keys(const Queue& queue, const Ids& ids, const Tensor& keys, const Tensor& positions = {},
               const Tensor& kept_keys = {}) {
  // Each 8 bits cost a pass, and 256 keys need a ninth only if one can be dropped. A rejected id
  // takes the last key's place, so that the groups are sound until its error is raised.
  const int64_t last_key = std::max<int64_t>(ids.rule.limit - (can_drop(ids.rule) ? 0 : 1), 0);
  for_each_key(queue, ids,
               WritePair<Word>{keys.data_as<Word>(), positions.data_as<Word>(),
                               kept_keys.data_as<Word>(), last_key})
      .raise(ids);
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(last_key)));
}

Tensor offsets_of_keys(const Queue& queue, const SortedKeys& sorted, Lifetime lifetime) {
  Tensor offsets = queue.allocate({sorted.limit + 1}, DType::Int64, lifetime);
  for_each(queue, offsets.size(), OffsetOfKey{sorted, offsets.data_as<int64_t>()});
  return offsets;
}

Groups compact_groups(const Queue& queue, const SortedKeys& sorted, const Tensor& order) {
  const Scratch<int64_t> runs = queue.scratch<int64_t>(sorted.size + 1);
  for_each(queue, sorted.size + 1, MarkRun{sorted, runs.get()});
  exclusive_sum(queue, runs.get(), sorted.size + 1);
  const int64_t count = queue.read(runs.get() + sorted.size);
  Groups groups = {sorted.size, queue.allocate({count + 1}, DType::Int64), order,
                   queue.allocate({count}, DType::Int64)};
  for_each(queue, sorted.size + 1,
           WriteRun{sorted, runs.get(), groups.offsets.data_as<int64_t>(),
                    groups.keys.data_as<int64_t>()});
  return groups;
}

Groups lasting_groups(const Queue& queue, const Ids& ids, bool keeps_keys) {
  const int64_t size = ids.values.size();
  if (!fits_one_launch(ids) && take_as_sorted(queue, ids)) {
    return {size, offsets_of_keys(queue, SortedKeys(ids.values, ids), Lifetime::Lasting)};
  }
  Tensor position_keys;
  if (keeps_keys && sorts_narrow(ids)) position_keys = queue.allocate({size}, DType::UInt32);
  Groups groups;
  if (fits_one_launch(ids)) {
    groups = group_in_one_launch(queue, ids, Lifetime::Lasting, position_keys);
  } else {
    const Pairs pairs = sort_by_key(queue, ids, Lifetime::Lasting, position_keys);
    groups = {size, offsets_of_keys(queue, SortedKeys(pairs.keys, ids), Lifetime::Lasting),
              pairs.payload};
  }
  groups.position_keys = position_keys;
  return groups;
}

/// A Plan that has to wait anyway also learns what will spare its folds some work.
Groups kept_groups(const Queue& queue, Ids ids) {
  if (fits_one_launch(ids) || !(ids.are_checked || can_reject(ids))) {
    return lasting_groups(queue, ids, true);
  }
  if (!ids.are_checked) ids.are_sorted = survey(queue, ids).are_sorted;
  ids.are_checked = true;
  Groups groups = lasting_groups(queue, ids, true);
  groups.longest = longest_group(queue, groups);
  return groups;
}

}  // namespace

Pairs sort_by_key(const Queue& queue, const Ids& ids, Lifetime lifetime,
                  const Tensor& position_keys) {
  const Shape shape = {ids.values.size()};
  const bool narrow = sorts_narrow(ids);
  Pairs pairs = {queue.temporary(shape, narrow ? DType::UInt32 : DType::UInt64),
                 queue.allocate(shape, narrow ? DType::UInt32 : DType::Int64, lifetime)};
  const int bits = narrow
                       ? write_keys<uint32_t>(queue, ids, pairs.keys, pairs.payload, position_keys)
                       : write_keys<uint64_t>(queue, ids, pairs.keys, pairs.payload);
  return sort_pairs(queue, std::move(pairs), bits, lifetime);
}

Pairs sort_values_by_key(const Queue& queue, const Ids& ids, const Tensor& values) {
  const Tensor keys = queue.temporary({ids.values.size()}, DType::UInt32);
  return sort_copy_of_pairs(queue, {keys, values}, write_keys<uint32_t>(queue, ids, keys));
}

Groups groups_of_sorted(const Queue& queue, const Ids& ids, const Tensor& sorted_keys) {
  const SortedKeys sorted(sorted_keys, ids);
  if (!is_sparse(ids)) return {sorted.size, offsets_of_keys(queue, sorted, Lifetime::Call)};
  const Tensor offsets = queue.temporary({sorted.size + 1}, DType::Int64);
  for_each(queue, offsets.size(), OffsetOfPosition{sorted, offsets.data_as<int64_t>()});
  return {.size = sorted.size, .offsets = offsets, .keys = sorted_keys};
}

Groups group(const Queue& queue, const Ids& ids, GroupLayout layout) {
  const bool compact = layout == GroupLayout::Compact ||
                       (is_sparse(ids) && ids.rule.limit > tuning::kMostSparseOffsets);
  queue.use(ids.values);
  if (!compact) {
    return layout == GroupLayout::Kept ? kept_groups(queue, ids)
                                       : lasting_groups(queue, ids, false);
  }
  const Pairs pairs = sort_by_key(queue, ids, Lifetime::Lasting);
  return compact_groups(queue, SortedKeys(pairs.keys, ids), pairs.payload);
}

void group_sizes(const Queue& queue, const Groups& groups, const Tensor& sizes) {
  use_groups(queue, groups);
  if (groups.keys.has_storage()) fill(queue, sizes, {});
  for_each(queue, groups.count(),
           SizeOfGroup{groups.offsets.data_as<int64_t>(), Integers(groups.keys),
                       sizes.data_as<int64_t>()});
}

Tensor ungroup(const Queue& queue, const Groups& groups) {
  if (groups.position_keys.has_storage()) {
    const IdRule rule = {.limit = groups.count(), .drop_below = true, .drop_above = true};
    return locate(queue, tuples_of({groups.position_keys, rule}));
  }
  use_groups(queue, groups);
  Tensor keys = queue.allocate({groups.size}, DType::Int64);
  for_each(queue, groups.size,
           KeyOfPosition{groups.offsets.data_as<int64_t>(), groups.count(), Integers(groups.order),
                         Integers(groups.keys), keys.data_as<int64_t>()});
  return keys;
}

}  // namespace keyfold::cuda
