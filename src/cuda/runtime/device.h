// The GPUs of this machine, and CUDA's errors as keyfold's.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace keyfold::cuda {

/// Throws MemoryError or Error unless `status` is a success.
void check(cudaError_t status);

struct DeviceTraits {
  int multiprocessors = 0;
  int shared_bytes = 0;  ///< The most shared memory that one block can ask for.
  int capability = 0;    ///< 80 for sm_80.
  int64_t memory_bytes = 0;
};

int gpu_count();

/// Throws TypeError if there is no such GPU.
const DeviceTraits& traits_of(int gpu);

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

/// The graph that `stream` is being captured into, or null.
cudaGraph_t capturing_graph(cudaStream_t stream);

}  // namespace keyfold::cuda
