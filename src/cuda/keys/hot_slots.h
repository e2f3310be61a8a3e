// Totals in shared memory for the keys that a block meets first, which are mostly the hot ones.
#pragma once

#include <cuda_runtime.h>

#include "cuda/tuning.h"

namespace keyfold::cuda {

/// Declare it `__shared__`. The whole block must call `clear` and `flush`.
template <class Key, class Total>
struct HotSlots {
  static constexpr unsigned kCount = 1 << tuning::kHotKeyBits;
  static constexpr Key kUnclaimed = ~Key{0};

  Key owners[kCount];
  Total totals[kCount];

  __device__ void clear() {
    for (unsigned slot = threadIdx.x; slot < kCount; slot += blockDim.x) {
      owners[slot] = kUnclaimed;
      totals[slot] = 0;
    }
    __syncthreads();
  }

  /// Whether that slot is this key's. It goes to the first key that asks.
  __device__ bool claim(unsigned slot, Key key) {
    const Key owner = atomicCAS(&owners[slot], kUnclaimed, key);
    return owner == kUnclaimed || owner == key;
  }

  /// Calls f(key, total) for each total that is not 0.
  template <class F>
  __device__ void flush(F f) const {
    __syncthreads();
    for (unsigned slot = threadIdx.x; slot < kCount; slot += blockDim.x) {
      if (totals[slot] != 0) f(owners[slot], totals[slot]);
    }
  }
};

}  // namespace keyfold::cuda
