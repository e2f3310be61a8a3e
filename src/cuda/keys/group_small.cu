// A stable counting sort of few ids in one launch. Blocks cannot wait for each other, so each
// counts all the ids for itself, and places only its own.
#include "cuda/keys/group.h"
#include "cuda/keys/reader.h"

namespace keyfold::cuda {
namespace {

struct GroupFewIds {
  static constexpr int kThreads = 1024;
  static constexpr int kWarps = kThreads / kWarpLanes;
  KeyReader keys;
  int size;
  int bins;  ///< One for each key, and a last one for dropped ids.
  int64_t* offsets;
  uint32_t* order;
  uint32_t* position_keys;  ///< Optional.

  __device__ void operator()() const {
    unsigned* const counts = dynamic_shared<unsigned>();
    const int thread = static_cast<int>(threadIdx.x);
    const int first = static_cast<int>(blockIdx.x) * kThreads;
    const int position = first + thread;
    const int bin = position < size ? bin_of(keys[position]) : -1;
    for (int cleared = thread; cleared < bins; cleared += kThreads) counts[cleared] = 0;
    __syncthreads();
    count_between(counts, 0, first);
    const unsigned rank = count_in_order(counts, bin);
    count_between(counts, first + kThreads, size);
    counts_to_offsets(counts);
    if (bin >= 0) order[counts[bin] + rank] = position;
    if (bin >= 0 && position_keys != nullptr) position_keys[position] = bin;
    for (int64_t key = grid_thread(); key < bins; key += grid_threads()) offsets[key] = counts[key];
  }

  __device__ int bin_of(int64_t key) const {
    return key == kDropped ? bins - 1 : static_cast<int>(key);
  }

  __device__ void count_between(unsigned* counts, int first, int end) const {
    keys.for_each(first + threadIdx.x, kThreads, end,
                  [&](int64_t /*position*/, int64_t key) { atomicAdd(&counts[bin_of(key)], 1U); });
    __syncthreads();
  }

  /// Counts this block's own ids, a warp at a time. Returns how many in `bin` came before this one.
  __device__ static unsigned count_in_order(unsigned* counts, int bin) {
    const unsigned alike = __match_any_sync(kWholeWarp, bin);
    const int leader = __ffs(alike) - 1;
    const bool leads = bin >= 0 && warp_lane() == leader;
    unsigned before_warp = 0;
    for (unsigned warp = 0; warp < kWarps; ++warp) {
      if (leads && warp == threadIdx.x / kWarpLanes) {
        before_warp = counts[bin];
        counts[bin] = before_warp + __popc(alike);
      }
      __syncthreads();
    }
    return shuffle(before_warp, leader) + __popc(alike & ((1U << warp_lane()) - 1));
  }

  __device__ static unsigned sum_of_lower_lanes(unsigned value) {
    unsigned sum = value;
    for (int distance = 1; distance < kWarpLanes; distance *= 2) {
      const unsigned lower = __shfl_up_sync(kWholeWarp, sum, distance);
      if (warp_lane() >= distance) sum += lower;
    }
    return sum - value;
  }

  __device__ void counts_to_offsets(unsigned* counts) const {
    __shared__ unsigned warp_totals[kWarps];
    const int share = (bins + kThreads - 1) / kThreads;
    const int first = static_cast<int>(threadIdx.x) * share;
    const int end = minimum(first + share, bins);
    const int warp = static_cast<int>(threadIdx.x) / kWarpLanes;
    unsigned total = 0;
    for (int bin = first; bin < end; ++bin) total += counts[bin];
    unsigned offset = sum_of_lower_lanes(total);
    if (warp_lane() == kWarpLanes - 1) warp_totals[warp] = offset + total;
    __syncthreads();
    offset += shuffle(sum_of_lower_lanes(warp_totals[warp_lane()]), warp);
    for (int bin = first; bin < end; ++bin) {
      const unsigned count = counts[bin];
      counts[bin] = offset;
      offset += count;
    }
    __syncthreads();
  }
};

static_assert(GroupFewIds::kWarps == kWarpLanes);
static_assert((tuning::kMostKeysInOneLaunch + 1 + GroupFewIds::kWarps) * 4 <= kPlainSharedBytes);

}  // namespace

Groups group_in_one_launch(const Queue& queue, const Ids& ids, Lifetime lifetime,
                           const Tensor& position_keys) {
  const int64_t size = ids.values.size();
  const int64_t bins = ids.rule.limit + 1;
  Groups groups = {size, queue.allocate({bins}, DType::Int64, lifetime),
                   queue.allocate({size}, DType::UInt32, lifetime)};
  const Rejections rejections(queue, ids);
  launch(queue,
         GroupFewIds{KeyReader(ids, rejections.alarm()), static_cast<int>(size),
                     static_cast<int>(bins), groups.offsets.data_as<int64_t>(),
                     groups.order.data_as<uint32_t>(), position_keys.data_as<uint32_t>()},
         std::max<int64_t>(ceil_div(size, GroupFewIds::kThreads), 1), bins * sizeof(unsigned));
  rejections.raise(ids);
  return groups;
}

}  // namespace keyfold::cuda
