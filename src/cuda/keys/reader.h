// Reading ids as keys in kernels, and raising the first that is rejected.
#pragma once

#include <optional>

#include "core/arrays/ids.h"
#include "cuda/rows/access.h"
#include "cuda/runtime/launch.h"
#include "cuda/runtime/speculation.h"
#include "cuda/tuning.h"

namespace keyfold::cuda {

constexpr bool can_reject(const IdRule& rule) { return !rule.drop_below || !rule.drop_above; }
constexpr bool can_drop(const IdRule& rule) { return rule.drop_below || rule.drop_above; }
inline bool can_reject(const Ids& ids) { return !ids.are_checked && can_reject(ids.rule); }

__device__ inline void ring(const Alarm& alarm, int64_t position) {
  const auto here = static_cast<Counter>(position);
  if (alarm.first == nullptr || here >= *alarm.first) return;
  if (atomicMin(alarm.first, here) == kNoPosition && alarm.on_host != nullptr) *alarm.on_host = 1;
}

/// A rule as kernels apply it. A rejected id is noted and then dropped, so no kernel acts on one.
struct KeyRule {
  IdRule rule;
  Alarm rejected;

  __device__ __forceinline__ int64_t key(int64_t id, DType dtype, int64_t position) const {
    // The whole rule takes more instructions than memory leaves time for.
    const uint64_t offset = static_cast<uint64_t>(id) - static_cast<uint64_t>(rule.low);
    const bool is_plain =
        offset < static_cast<uint64_t>(rule.limit) && (id >= 0 || dtype != DType::UInt64);
    return is_plain ? static_cast<int64_t>(offset) : unusual_key(id, dtype, position);
  }

  __device__ __noinline__ int64_t unusual_key(int64_t id, DType dtype, int64_t position) const {
    const int64_t key = dtype == DType::UInt64 ? rule.key(static_cast<uint64_t>(id)) : rule.key(id);
    if (key != kRejected) return key;
    ring(rejected, position);
    return kDropped;
  }
};

/// Each position's key, or kDropped. Without storage, position i has key i.
struct KeyReader {
  explicit KeyReader(const Ids& source, Alarm rejected = {})
      : ids(source.values), rule{source.rule, rejected} {}

  __device__ __forceinline__ int64_t operator[](int64_t i) const {
    return ids.data == nullptr ? i : rule.key(ids[i], ids.dtype, i);
  }

  /// Calls f(position, key) for positions `first`, `first + step` and so on below `end`.
  template <class F>
  __device__ __forceinline__ void for_each(int64_t first, int64_t step, int64_t end, F f) const {
    constexpr int kBatch = tuning::kLoadsInFlight;
    for (; first < end; first += kBatch * step) {
      int64_t batch[kBatch];
#pragma unroll
      for (int u = 0; u < kBatch; ++u) batch[u] = first + u * step < end ? first + u * step : first;
      ids.look_up(batch);
#pragma unroll
      for (int u = 0; u < kBatch; ++u) {
        const int64_t position = first + u * step;
        if (position < end) f(position, rule.key(batch[u], ids.dtype, position));
      }
    }
  }

  Integers ids;
  KeyRule rule;
};

/// Throws the IndexError of the id at that position of an array of any shape. `limits`, if any, has
/// a limit for each place on the last axis.
[[noreturn]] void reject_at(const Queue& queue, int64_t position, const Tensor& ids, IdRule rule,
                            const IdLabel& label, const Shape& limits = {});

/// Where a kernel notes the first rejected position. If none can be rejected it costs nothing.
/// Otherwise learning the answer waits for the GPU, or is left to the queue's Speculation.
class [[nodiscard]] Rejections {
 public:
  Rejections(const Queue& queue, bool can_reject);
  Rejections(const Queue& queue, const Ids& ids) : Rejections(queue, can_reject(ids)) {}

  Alarm alarm() const { return alarm_; }

  /// The first rejected position, if any. Call this or `raise` after the launch.
  std::optional<int64_t> first() const;

  /// Throws the IndexError of the first rejected id, if there was one.
  void raise(const Ids& ids) const;

 private:
  const Queue& queue_;
  Scratch<Counter> slot_;
  Alarm alarm_;
};

template <class Body>
struct ForEachKey {
  static constexpr int kThreads = 256;
  KeyReader keys;
  int64_t size;
  Body body;

  __device__ void operator()() const { keys.for_each(grid_thread(), grid_threads(), size, body); }
};

/// Calls `__device__ void operator()(int64_t position, int64_t key) const` for each id.
template <class Body>
Rejections for_each_key(const Queue& queue, const Ids& ids, const Body& body) {
  const int64_t size = ids.values.size();
  Rejections rejections(queue, ids);
  launch(queue, ForEachKey<Body>{KeyReader(ids, rejections.alarm()), size, body},
         blocks_for(queue, ceil_div(size, tuning::kLoadsInFlight), ForEachKey<Body>::kThreads));
  return rejections;
}

/// Throws if an id is rejected, for calls that have no other reason to read them.
void check_ids(const Queue& queue, const Ids& ids);

}  // namespace keyfold::cuda
