// How a kernel reports an id that it cannot accept.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace keyfold::cuda {

using Counter = unsigned long long;  ///< The 64-bit type that CUDA's atomics take.

inline constexpr Counter kNoPosition = ~Counter{0};

/// Without `first` it never rings.
struct Alarm {
  Counter* first = nullptr;  ///< The least position that rang, or kNoPosition.
  int* on_host = nullptr;    ///< Optional pinned memory, set to 1.

  __device__ bool has_rung() const { return first != nullptr && *first != kNoPosition; }
};

}  // namespace keyfold::cuda
