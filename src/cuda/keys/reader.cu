// The kernels that only read ids.
#include "cuda/keys/reader.h"

#include "core/arrays/layout.h"
#include "cuda/kernels.h"
#include "cuda/rows/walk.h"

namespace keyfold::cuda {
namespace {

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

void reject_at(const Queue& queue, int64_t position, const Tensor& ids, IdRule rule,
               const IdLabel& label, const Shape& limits) {
  const Shape place = unravel(position, ids.shape());
  const std::byte* address = ids.data<std::byte>();
  for (int axis = 0; axis < ids.rank(); ++axis) address += place[axis] * ids.strides()[axis];
  int64_t id = 0;
  queue.copy_and_wait(address, &id, itemsize(ids.dtype()));
  if (!limits.empty()) rule.limit = limits[static_cast<int>(place.back())];
  reject_id(label, rule, position, ids.dtype(), &id);
}

Rejections::Rejections(const Queue& queue, bool can_reject) : queue_(queue) {
  if (!can_reject) return;
  if (Speculation* speculation = Speculation::of(queue)) {
    alarm_ = speculation->alarm();
  } else {
    slot_ = queue.scratch<Counter>(1);
    alarm_ = {slot_.get()};
    queue.set_bytes(slot_.get(), 0xff, sizeof(Counter));
  }
}

std::optional<int64_t> Rejections::first() const {
  if (alarm_.on_host != nullptr) Speculation::of(queue_)->expect();
  const Counter position = slot_ ? queue_.read(slot_.get()) : kNoPosition;
  if (position == kNoPosition) return std::nullopt;
  return static_cast<int64_t>(position);
}

void Rejections::raise(const Ids& ids) const {
  if (const auto position = first()) reject_at(queue_, *position, ids.values, ids.rule, ids.label);
}

void check_ids(const Queue& queue, const Ids& ids) {
  if (can_reject(ids)) for_each_key(queue, ids, IgnoreKey{}).raise(ids);
}

// Looking means waiting, so it is done only for a rule that would have to wait anyway.
bool may_be_out_of_range(const Queue& queue, const Ids& ids) {
  return can_drop(ids.rule) || for_each_key(queue, ids, IgnoreKey{}).first().has_value();
}

Tensor locate(const Queue& queue, const Tuples& tuples) {
  const Tensor& indices = tuples.indices;
  const Shape positions = indices.shape().slice(0, indices.rank() - 1);
  Tensor keys = queue.allocate({element_count(positions)}, DType::Int64);
  if (keys.size() == 0) return keys;
  const Rejections rejections(queue, can_reject(tuples.rule));
  queue.use(indices);
  LocateTuple body = {Integers(indices.view({indices.shape().back()}, {indices.strides().back()})),
                      Walk(positions, indices.strides(), tuples.position_scales),
                      {tuples.rule, rejections.alarm()},
                      tuples.limits.size()};
  std::ranges::copy(tuples.limits, body.limits);
  std::ranges::copy(tuples.scales, body.scales);
  body.base = tuples.base;
  body.keys = keys.data_as<int64_t>();
  for_each(queue, keys.size(), body);
  if (const auto position = rejections.first()) {
    reject_at(queue, *position, indices, tuples.rule, tuples.label, tuples.limits);
  }
  return keys;
}

void drop_with_rows(const Queue& queue, const Tensor& keys, const Ids& rows) {
  if (keys.size() == 0) return;
  const Rejections rejections(queue, rows);
  for_each(queue, keys.size(),
           DropWithRow{KeyReader(rows, rejections.alarm()), keys.data_as<int64_t>()});
  rejections.raise(rows);
}

}  // namespace keyfold::cuda
