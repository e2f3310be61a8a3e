// Ids to groups by a radix sort, and back.
#include "cuda/keys/group.h"

#include <bit>

#include "cuda/kernels.h"
#include "cuda/keys/reader.h"

namespace keyfold::cuda {
namespace {

template <class Word>
struct WritePair {
  Word* keys;
  Word* positions;  ///< Null if there is another payload.
  int64_t limit;

  __device__ void operator()(int64_t position, int64_t key) const {
    keys[position] = static_cast<Word>(key == kDropped ? limit : key);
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

}  // namespace

Pairs sort_by_key(const Queue& queue, const Ids& ids, Lifetime lifetime, Tensor payload) {
  const Shape shape = {ids.values.size()};
  const bool narrow = sorts_narrow(ids);
  const bool carries = payload.has_storage();
  Pairs pairs = {queue.temporary(shape, narrow ? DType::UInt32 : DType::UInt64),
                 std::move(payload)};
  if (!carries) {
    pairs.payload = queue.allocate(shape, narrow ? DType::UInt32 : DType::Int64, lifetime);
  }
  const auto write_pairs = [&]<class Word>() {
    Word* const positions = carries ? nullptr : pairs.payload.data_as<Word>();
    for_each_key(queue, ids, WritePair<Word>{pairs.keys.data_as<Word>(), positions, ids.rule.limit})
        .raise(ids);
  };
  narrow ? write_pairs.operator()<uint32_t>() : write_pairs.operator()<uint64_t>();
  // Each 8 bits cost a pass, and 256 keys need a ninth only if one can be dropped.
  const int64_t largest = std::max<int64_t>(ids.rule.limit - (can_drop(ids.rule) ? 0 : 1), 0);
  const auto bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(largest)));
  return sort_pairs(queue, std::move(pairs), bits, lifetime);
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
  if (!compact && fits_one_launch(ids)) return group_in_one_launch(queue, ids, Lifetime::Lasting);
  const Pairs pairs = sort_by_key(queue, ids, Lifetime::Lasting);
  const SortedKeys sorted(pairs.keys, ids);
  if (compact) return compact_groups(queue, sorted, pairs.payload);
  return {sorted.size, offsets_of_keys(queue, sorted, Lifetime::Lasting), pairs.payload};
}

void group_sizes(const Queue& queue, const Groups& groups, const Tensor& sizes) {
  use_groups(queue, groups);
  if (groups.keys.has_storage()) fill(queue, sizes, {});
  for_each(queue, groups.count(),
           SizeOfGroup{groups.offsets.data_as<int64_t>(), Integers(groups.keys),
                       sizes.data_as<int64_t>()});
}

Tensor ungroup(const Queue& queue, const Groups& groups) {
  use_groups(queue, groups);
  Tensor keys = queue.allocate({groups.size}, DType::Int64);
  for_each(queue, groups.size,
           KeyOfPosition{groups.offsets.data_as<int64_t>(), groups.count(), Integers(groups.order),
                         Integers(groups.keys), keys.data_as<int64_t>()});
  return keys;
}

}  // namespace keyfold::cuda
