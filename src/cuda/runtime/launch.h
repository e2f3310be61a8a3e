// Launching kernels. A kernel is a plain struct of arguments with a `kThreads` for its block size
// and a `__device__ void operator()() const`, so it also builds for the tests' simulated GPU.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>

#include "core/portable.h"
#include "cuda/runtime/queue.h"

extern __shared__ uint4 keyfold_dynamic_shared[];

namespace keyfold::cuda {

inline constexpr int kWarpLanes = 32;
inline constexpr unsigned kWholeWarp = 0xffffffff;
inline constexpr int64_t kMostBlocks = 0x7fffffff;
inline constexpr int kPlainSharedBytes = 48 * 1024;  ///< More has to be asked for.

/// How many blocks should fit a multiprocessor, if a kernel says. Left to itself, the compiler
/// saves registers by issuing loads one at a time.
template <class Kernel>
inline constexpr int kResidentBlocks = 0;
template <class Kernel>
requires(Kernel::kResident > 0) inline constexpr int kResidentBlocks<Kernel> = Kernel::kResident;

template <class Kernel>
__global__ void __launch_bounds__(Kernel::kThreads, kResidentBlocks<Kernel>)
    run_kernel(const __grid_constant__ Kernel kernel) {
  kernel();
}

/// Runs `blocks` blocks, or kMostBlocks if that is fewer: a kernel that may need more loops.
template <class Kernel>
void launch(const Queue& queue, const Kernel& kernel, int64_t blocks, int64_t shared_bytes = 0) {
  if (blocks == 0) return;
  if (shared_bytes > kPlainSharedBytes) {
    // Always the limit, so that threads that launch at the same time cannot lower it.
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, run_kernel<Kernel>));
    const int most = queue.traits().shared_bytes - static_cast<int>(attributes.sharedSizeBytes);
    check(cudaFuncSetAttribute(run_kernel<Kernel>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               most));
  }
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(static_cast<unsigned>(std::min(blocks, kMostBlocks)));
  config.blockDim = dim3(Kernel::kThreads);
  config.dynamicSmemBytes = shared_bytes;
  config.stream = queue.stream();
  check(cudaLaunchKernelEx(&config, run_kernel<Kernel>, kernel));
}

/// The `shared_bytes` of the launch, aligned to 16.
template <class T>
__device__ T* dynamic_shared() {
  return reinterpret_cast<T*>(keyfold_dynamic_shared);
}

__device__ inline int64_t grid_thread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64_t grid_threads() { return int64_t{gridDim.x} * blockDim.x; }
__device__ inline int warp_lane() { return static_cast<int>(threadIdx.x) % kWarpLanes; }

/// The `value` of another lane, for a type of any whole number of words. All 32 lanes must call.
template <class T>
__device__ T shuffle(T value, int from_lane) {
  constexpr int kWordBytes = sizeof(unsigned);
  struct Words {
    unsigned at[sizeof(T) / kWordBytes];
  };
  auto words = bit_cast<Words>(value);
#pragma unroll
  for (unsigned& word : words.at) word = __shfl_sync(kWholeWarp, word, from_lane);
  return bit_cast<T>(words);
}

/// All 32 lanes must call, and all get the answer.
__device__ inline int64_t largest_in_warp(int64_t value) {
  for (int distance = kWarpLanes / 2; distance > 0; distance /= 2) {
    const int64_t other = shuffle(value, warp_lane() ^ distance);
    value = other > value ? other : value;
  }
  return value;
}

/// Enough blocks for `threads` threads, but no more than fill the GPU a few times over.
inline int64_t blocks_for(const Queue& queue, int64_t threads, int threads_per_block) {
  constexpr int64_t kThreadsPerMultiprocessor = 8 * 2048;
  const int64_t most = queue.traits().multiprocessors * kThreadsPerMultiprocessor;
  return ceil_div(std::min(threads, most), threads_per_block);
}

template <class Body>
struct ForEach {
  static constexpr int kThreads = 256;
  int64_t size;
  Body body;

  __device__ void operator()() const {
    for (int64_t index = grid_thread(); index < size; index += grid_threads()) body(index);
  }
};

/// Calls `__device__ void operator()(int64_t index) const` for each index below `size`.
template <class Body>
void for_each(const Queue& queue, int64_t size, const Body& body) {
  launch(queue, ForEach<Body>{size, body}, blocks_for(queue, size, ForEach<Body>::kThreads));
}

}  // namespace keyfold::cuda
