// CUDA's language extensions and device functions, for the host compiler.
#pragma once

#include <cuda_runtime_api.h>
#include <simulator.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <type_traits>

#define __host__
#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __noinline__
// Blocks take turns on one host thread, so they can all use the same variable.
#define __shared__ thread_local

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

struct dim3 {
  explicit dim3(unsigned x = 1) : x(x) {}
  unsigned x;
};
inline dim3 threadIdx, blockIdx, blockDim, gridDim;

struct cudaLaunchConfig_t {
  dim3 gridDim = dim3();
  dim3 blockDim = dim3();
  size_t dynamicSmemBytes = 0;
  cudaStream_t stream = nullptr;
};

struct cudaFuncAttributes {
  size_t sharedSizeBytes = 0;
};

namespace simulator {

template <class Kernel>
inline size_t allowed_shared_bytes = 48 * 1024;

template <class T>
T shuffle(unsigned mask, T value, unsigned from_lane) {
  uint64_t word = 0;
  memcpy(&word, &value, sizeof(T));
  memcpy(&value, &meet_warp(mask, word)[from_lane < 32 ? from_lane : threadIdx.x % 32], sizeof(T));
  return value;
}

template <class T>
T exchange(T* address, std::type_identity_t<T> value) {
  std::swap(*address, value);
  return value;
}

}  // namespace simulator

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, void (*)(Kernel)) {
  *attributes = {};
  return cudaSuccess;
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(void (*)(Kernel), int /*attribute*/, int bytes) {
  simulator::allowed_shared_bytes<Kernel> = bytes;
  return bytes <= simulator::kSharedBytes ? cudaSuccess : cudaErrorInvalidValue;
}

template <class Kernel>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*entry)(Kernel),
                               const Kernel& kernel) {
  static_assert(std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) <= 4096);
  cudaError_t enqueue_kernel(const cudaLaunchConfig_t& config, void (*thread)(const void*),
                             const void* arguments, size_t bytes);
  if (entry == nullptr || config->dynamicSmemBytes > simulator::allowed_shared_bytes<Kernel>) {
    return cudaErrorInvalidValue;
  }
  const auto thread = [](const void* arguments) { (*static_cast<const Kernel*>(arguments))(); };
  return enqueue_kernel(*config, thread, &kernel, sizeof(Kernel));
}

inline void __syncthreads() { simulator::meet_block(false); }
inline int __syncthreads_count(int vote) { return simulator::meet_block(vote != 0); }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote); }
inline void __syncwarp(unsigned mask = ~0U) { simulator::meet_warp(mask, 0); }
inline void __threadfence() {}

template <class T>
T __shfl_sync(unsigned mask, T value, int lane) {
  return simulator::shuffle(mask, value, lane & 31);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance) {
  return simulator::shuffle(mask, value, threadIdx.x % 32 - distance);
}
template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned distance) {
  return simulator::shuffle(mask, value, threadIdx.x % 32 + distance);
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, unsigned bits) {
  return simulator::shuffle(mask, value, threadIdx.x % 32 ^ bits);
}

inline unsigned __match_any_sync(unsigned mask, uint64_t value) {
  unsigned lanes = 0;
  const auto& values = simulator::meet_warp(mask, value);
  for (int lane = 0; lane < 32; ++lane) lanes |= (values[lane] == value ? 1U : 0U) << lane;
  return lanes;
}
inline unsigned __ballot_sync(unsigned mask, int vote) {
  const unsigned alike = __match_any_sync(mask, vote != 0 ? 1 : 0);
  return vote != 0 ? alike : ~alike;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0 ? 1 : 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) == ~0U ? 1 : 0; }

inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __clz(unsigned bits) { return std::countl_zero(bits); }
inline int __ffs(unsigned bits) { return bits == 0 ? 0 : std::countr_zero(bits) + 1; }

template <class T>
T __ldg(const T* from) {
  return *from;
}
template <class T>
T __ldcg(const T* from) {
  return *from;
}

// Threads switch only at barriers, so a plain update is atomic.
template <class T>
T atomicExch(T* address, std::type_identity_t<T> value) {
  return simulator::exchange(address, value);
}
template <class T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return simulator::exchange(address, *address + value);
}
template <class T>
T atomicOr(T* address, std::type_identity_t<T> value) {
  return simulator::exchange(address, *address | value);
}
template <class T>
T atomicMin(T* address, std::type_identity_t<T> value) {
  return simulator::exchange(address, std::min(*address, value));
}
template <class T>
T atomicMax(T* address, std::type_identity_t<T> value) {
  return simulator::exchange(address, std::max(*address, value));
}
template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return simulator::exchange(address, *address == expected ? value : *address);
}
