// The kernels that only read ids.
#include "cuda/keys/reader.h"

#include "core/arrays/layout.h"
#include "cuda/kernels.h"
#include "cuda/rows/walk.h"

namespace keyfold::cuda {
namespace {

constexpr Counter kNoneRejected = ~Counter{0};

struct FindKeyCount {
  static constexpr int kThreads = 256;
  KeyReader keys;
  int64_t size;
  Counter* largest_plus_one;

  __device__ void operator()() const {
    int64_t largest = kDropped;
    keys.for_each(grid_thread(), grid_threads(), size,
                  [&](int64_t /*position*/, int64_t key) { largest = maximum(largest, key); });
    for (int distance = kWarpLanes / 2; distance > 0; distance /= 2) {
      largest = maximum(largest, shuffle(largest, warp_lane() ^ distance));
    }
    const Counter found = static_cast<Counter>(largest) + 1;
    if (warp_lane() == 0 && found > *largest_plus_one) atomicMax(largest_plus_one, found);
  }
};

struct LocateTuple {
  Integers first_tuple;
  Walk walk;  ///< To a tuple's address, and to its position's share of the key.
  KeyRule rule;
  int length;
  int64_t limits[kMaxRank];
  int64_t scales[kMaxRank];
  int64_t base;
  int64_t* keys;

  __device__ void operator()(int64_t index) const {
    const Walk::Offsets offsets = walk[index];
    Integers tuple = first_tuple;
    tuple.data += offsets.first;
    KeyRule entry_rule = rule;
    int64_t key = base + offsets.second;
    for (int entry = 0; entry < length; ++entry) {
      entry_rule.rule.limit = limits[entry];
      const int64_t part = entry_rule.key(tuple[entry], tuple.dtype, index * length + entry);
      key = part == kDropped || key == kDropped ? kDropped : key + part * scales[entry];
    }
    keys[index] = key;
  }
};

struct DropWithRow {
  KeyReader rows;
  int64_t* keys;

  __device__ void operator()(int64_t i) const {
    if (keys[i] != kDropped && rows[i] == kDropped) keys[i] = kDropped;
  }
};

struct IgnoreKey {
  __device__ void operator()(int64_t /*position*/, int64_t /*key*/) const {}
};

}  // namespace

Rejections::Rejections(const Queue& queue, const IdRule& rule) : queue_(queue) {
  if (!can_reject(rule)) return;
  slot_ = queue.scratch<Counter>(1);
  queue.set_bytes(slot(), 0xff, sizeof(Counter));
}

std::optional<int64_t> Rejections::first() const {
  const Counter position = slot_ ? queue_.read(slot()) : kNoneRejected;
  if (position == kNoneRejected) return std::nullopt;
  return static_cast<int64_t>(position);
}

void Rejections::raise(const Ids& ids) const { raise(ids.values, ids.rule, ids.label, {}); }

void Rejections::raise(const Tensor& ids, IdRule rule, const IdLabel& label,
                       const Shape& limits) const {
  const std::optional<int64_t> position = first();
  if (!position) return;
  const Shape place = unravel(*position, ids.shape());
  const std::byte* address = ids.data<std::byte>();
  for (int axis = 0; axis < ids.rank(); ++axis) address += place[axis] * ids.strides()[axis];
  int64_t id = 0;
  queue_.copy_and_wait(address, &id, itemsize(ids.dtype()));
  if (!limits.empty()) rule.limit = limits[static_cast<int>(place.back())];
  reject_id(label, rule, *position, ids.dtype(), &id);
}

void check_ids(const Queue& queue, const Ids& ids) {
  if (can_reject(ids.rule)) for_each_key(queue, ids, IgnoreKey{}).raise(ids);
}

// Looking means waiting, so it is done only for a rule that would have to wait anyway.
bool may_be_out_of_range(const Queue& queue, const Ids& ids) {
  return can_drop(ids.rule) || for_each_key(queue, ids, IgnoreKey{}).first().has_value();
}

int64_t largest_key(const Queue& queue, const Ids& ids) {
  const int64_t size = ids.values.size();
  if (size == 0) return -1;
  const Rejections rejections(queue, ids.rule);
  const Scratch<Counter> found = queue.scratch<Counter>(1);
  queue.set_bytes(found.get(), 0, sizeof(Counter));
  launch(queue, FindKeyCount{KeyReader(ids, rejections.slot()), size, found.get()},
         blocks_for(queue, ceil_div(size, tuning::kLoadsInFlight), FindKeyCount::kThreads));
  rejections.raise(ids);
  return static_cast<int64_t>(queue.read(found.get()) - 1);
}

Tensor locate(const Queue& queue, const Tuples& tuples) {
  const Tensor& indices = tuples.indices;
  const Shape positions = indices.shape().slice(0, indices.rank() - 1);
  Tensor keys = queue.allocate({element_count(positions)}, DType::Int64);
  if (keys.size() == 0) return keys;
  const Rejections rejections(queue, tuples.rule);
  LocateTuple body = {Integers(indices.view({indices.shape().back()}, {indices.strides().back()})),
                      Walk(positions, indices.strides(), tuples.position_scales),
                      {tuples.rule, rejections.slot()},
                      tuples.limits.size()};
  std::ranges::copy(tuples.limits, body.limits);
  std::ranges::copy(tuples.scales, body.scales);
  body.base = tuples.base;
  body.keys = keys.data_as<int64_t>();
  for_each(queue, keys.size(), body);
  rejections.raise(indices, tuples.rule, tuples.label, tuples.limits);
  return keys;
}

void drop_with_rows(const Queue& queue, const Tensor& keys, const Ids& rows) {
  if (keys.size() == 0) return;
  const Rejections rejections(queue, rows.rule);
  for_each(queue, keys.size(),
           DropWithRow{KeyReader(rows, rejections.slot()), keys.data_as<int64_t>()});
  rejections.raise(rows);
}

}  // namespace keyfold::cuda
