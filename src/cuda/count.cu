// Counting in shared memory, where a hot key costs no more than any other.
#include "cuda/kernels.h"
#include "cuda/keys/hot_slots.h"
#include "cuda/keys/reader.h"

namespace keyfold::cuda {
namespace {

constexpr int kCountThreads = 1024;
constexpr int64_t kMostIdsPerBlock = int64_t{1} << 31;  // Shared counters have 32 bits.

/// The result, of either width.
struct Totals {
  explicit Totals(const Tensor& out) : data(out.data()), wide(out.dtype() == DType::Int64) {}

  __device__ void add(int64_t key, unsigned count) const {
    if (wide) {
      atomicAdd(static_cast<Counter*>(data) + key, Counter{count});
    } else {
      atomicAdd(static_cast<unsigned*>(data) + key, count);
    }
  }
  __device__ void set(int64_t key, unsigned count) const {
    if (wide) {
      static_cast<Counter*>(data)[key] = count;
    } else {
      static_cast<unsigned*>(data)[key] = count;
    }
  }

  void* data;
  bool wide;
};

/// Block b counts the keys of slice b % slices among its share of the ids.
struct CountInSlices {
  static constexpr int kThreads = kCountThreads;
  [[maybe_unused]] static constexpr int kResident = 1;
  KeyReader keys;
  int64_t size;
  unsigned slices;
  int64_t slice_bins;
  Totals totals;

  __device__ void operator()() const {
    unsigned* const counts = dynamic_shared<unsigned>();
    const int64_t shares = gridDim.x / slices;
    const int64_t low = blockIdx.x % slices * slice_bins;
    const auto bins = static_cast<unsigned>(minimum(slice_bins, keys.rule.rule.limit - low));
    for (unsigned bin = threadIdx.x; bin < bins; bin += kThreads) counts[bin] = 0;
    __syncthreads();
    const int64_t first = int64_t{blockIdx.x / slices} * kThreads + threadIdx.x;
    keys.for_each(first, shares * kThreads, size, [&](int64_t /*position*/, int64_t key) {
      // Keys fit 32 bits here, and those below the slice wrap to above it.
      const auto bin = static_cast<unsigned>(key - low);
      if (bin < bins) atomicAdd(&counts[bin], 1U);
    });
    __syncthreads();
    for (unsigned bin = threadIdx.x; bin < bins; bin += kThreads) {
      if (shares == 1) {
        totals.set(low + bin, counts[bin]);
      } else if (counts[bin] != 0) {
        totals.add(low + bin, counts[bin]);
      }
    }
  }
};

/// Each shared counter goes to the first key that hashes to it. Other keys count in global memory.
struct CountHotKeysApart {
  static constexpr int kThreads = kCountThreads;
  [[maybe_unused]] static constexpr int kResident = 1;
  static constexpr Counter kGoldenRatio = 0x9e3779b97f4a7c15;
  KeyReader keys;
  int64_t size;
  Totals totals;

  __device__ void operator()() const {
    __shared__ HotSlots<Counter, unsigned> hot;
    hot.clear();
    keys.for_each(grid_thread(), grid_threads(), size, [&](int64_t /*position*/, int64_t key) {
      if (key == kDropped) return;
      const auto claim = static_cast<Counter>(key);
      const auto slot = static_cast<unsigned>(claim * kGoldenRatio >> (64 - tuning::kHotKeyBits));
      if (hot.claim(slot, claim)) {
        atomicAdd(&hot.totals[slot], 1U);
      } else {
        totals.add(key, 1);
      }
    });
    hot.flush([&](Counter key, unsigned count) { totals.add(static_cast<int64_t>(key), count); });
  }
};

/// Into how many shares to split the ids: enough to fill `blocks`, if each then has `least_ids`.
int64_t shares_for(int64_t size, int64_t least_ids, int64_t blocks) {
  const int64_t wanted = std::min(ceil_div(size, least_ids), blocks);
  return std::max({wanted, ceil_div(size, kMostIdsPerBlock), int64_t{1}});
}

void count_keys(const Queue& queue, const KeyReader& keys, int64_t size, const Tensor& out) {
  const DeviceTraits& gpu = queue.traits();
  const auto clear = [&] { queue.set_bytes(out.data(), 0, out.size() * itemsize(out.dtype())); };
  const int64_t bins = out.size();
  const int64_t slices = ceil_div(bins * sizeof(unsigned), gpu.shared_bytes);
  if (slices > tuning::kMostCountSlices) {
    clear();
    const int64_t least_ids = kCountThreads * tuning::kLoadsInFlight;
    return launch(queue, CountHotKeysApart{keys, size, Totals(out)},
                  shares_for(size, least_ids, gpu.multiprocessors));
  }
  const int64_t slice_bins = ceil_div(bins, slices);
  const int64_t shared_bytes = slice_bins * static_cast<int64_t>(sizeof(unsigned));
  const int64_t shares = shares_for(size, std::max(tuning::kLeastIdsPerCount, slice_bins),
                                    gpu.multiprocessors / slices);
  if (shares > 1) clear();
  launch(queue, CountInSlices{keys, size, static_cast<unsigned>(slices), slice_bins, Totals(out)},
         shares * slices, shared_bytes);
}

}  // namespace

void count(const Queue& queue, const Ids& ids, const Tensor& out) {
  if (out.size() == 0) return check_ids(queue, ids);
  const Rejections rejections(queue, ids);
  count_keys(queue, KeyReader(ids, rejections.alarm()), ids.values.size(), out);
  rejections.raise(ids);
}

}  // namespace keyfold::cuda
