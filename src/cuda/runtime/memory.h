// Device memory, from the thread's AllocatorScope or else from one stream-ordered pool for each
// GPU. Call these under a DeviceGuard.
//
// A result in the pool can outlive the streams that used it, so releasing one touches no stream but
// the default: the block is parked until each of its streams has been seen alive again.
#pragma once

#include <memory>

#include "cuda/runtime/device.h"

namespace keyfold::cuda {

struct Stream {
  Stream(int gpu, void* handle);

  int gpu;
  cudaStream_t handle;
  cudaGraph_t graph;  ///< What the stream is being captured into, or null.
};

/// Memory for one call's kernels, which must be released while the stream still exists.
std::shared_ptr<void> allocate_scratch(const Stream& stream, int64_t bytes);

/// Memory that may be released at any time, on any thread.
std::shared_ptr<void> allocate_lasting(const Stream& stream, int64_t bytes);

/// Keeps the lasting block around `address`, if there is one, from being reused too early for this
/// stream, or for the graph that it is captured into.
void note_use(const Stream& stream, const void* address);

/// Returns to the pool the parked blocks that were waiting for this stream.
void collect_parked(const Stream& stream);

/// Makes the later work of `waiter` wait for the work now queued on `producer`.
void order_after(cudaStream_t producer, cudaStream_t waiter);

}  // namespace keyfold::cuda
