// What CUB documents of its prefix sum, on the simulated GPU.
#pragma once

#include <simulator.h>

#include <utility>

namespace cub {

struct DeviceScan {
  template <class T, class Size>
  static cudaError_t ExclusiveSum(void* workspace, size_t& bytes, const T* from, T* to, Size size,
                                  cudaStream_t stream) {
    bytes = 1;
    if (workspace == nullptr) return cudaSuccess;
    return simulator::enqueue(stream, [=] {
      T sum = 0;
      for (Size i = 0; i < size; ++i) to[i] = std::exchange(sum, sum + from[i]);
    });
  }
};

}  // namespace cub
