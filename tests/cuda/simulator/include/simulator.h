// A GPU on the host. It is as unkind as CUDA's rules allow: a stream runs nothing until something
// waits for it, new memory holds garbage, and blocks, warps and lanes run in changing orders.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>
#include <functional>

namespace simulator {

inline constexpr int kSharedBytes = 99 * 1024;

struct Counters {
  int64_t launches = 0;  ///< Kernels, memsets and copies.
  int64_t waits = 0;     ///< Times that the host waited for a stream with work queued on it.
  int64_t bytes_in_use = 0;
  int64_t peak_bytes = 0;
  int64_t sorts = 0;
  int64_t kept_bytes = 0;  ///< The release threshold that a pool was last given.
};
Counters& counters();

/// Ends the process: the code under test broke one of CUDA's rules.
[[noreturn]] void violation(const char* rule);

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);

/// Runs `thread` for each thread of the grid, one block at a time.
void run_grid(unsigned blocks, unsigned threads, size_t shared_bytes,
              const std::function<void()>& thread);

/// Returns once the whole block has called, with the number of threads that voted.
int meet_block(bool vote);

/// Returns once the whole warp has called, with each lane's value. Masks must name all 32.
const std::array<uint64_t, 32>& meet_warp(unsigned mask, uint64_t value);

}  // namespace simulator
