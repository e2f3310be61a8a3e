// The GPUs of this machine, and CUDA's errors as keyfold's.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace keyfold::cuda {

/// Throws MemoryError or Error unless `status` is a success.
void check(cudaError_t status);

struct DeviceTraits {
  int multiprocessors = 0;
  int shared_bytes = 0;  ///< The most shared memory that one block can ask for.
  int capability = 0;    ///< 80 for sm_80.
  int64_t memory_bytes = 0;
  bool has_pools = false;  ///< Some virtual GPUs have no stream-ordered allocator.
};

int gpu_count();

/// Throws TypeError if there is no such GPU.
const DeviceTraits& traits_of(int gpu);

/// The same, and throws Error if no architecture of this build serves it.
void require_code_for(int gpu);

/// Whether code for one of these targets, like "sm_80" or "compute_90", runs on that capability.
bool serves(const std::vector<std::string>& targets, int capability);

/// Like 12040 for a driver that runs CUDA 12.4, or 0 if there is none.
int driver_version();

/// While it lives, this thread's CUDA calls go to one GPU.
class DeviceGuard {
 public:
  explicit DeviceGuard(int gpu);
  ~DeviceGuard();
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  void* previous_context_ = nullptr;
};

/// While it lives, this thread may allocate and wait although some stream is being captured.
class RelaxedCapture {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

using Event = std::shared_ptr<CUevent_st>;

/// An event at the end of the work now queued on `stream`.
Event record_event(cudaStream_t stream, unsigned flags = 0);

/// The graph that `stream` is being captured into, or null.
cudaGraph_t capturing_graph(cudaStream_t stream);

}  // namespace keyfold::cuda
