// The back end of a build without CUDA.
#include "core/fail.h"
#include "cuda/entry.h"

namespace keyfold::cuda {

const Backend& backend(int gpu) {
  fail<TypeError>("an array is on ", Device{DeviceKind::Cuda, gpu},
                  ", but this build has no CUDA back end; move it to the CPU, or build with nvcc");
}

CudaInfo info() { return {.problem = "this build has no CUDA back end"}; }

// Such a build queues no work, so there is nothing to wait for.
void hand_over(const Tensor& /*tensor*/, void* /*consumer*/) {}
std::function<void()> mark_stream(int /*gpu*/) {
  return [] {};
}

int current_gpu() { return 0; }

// NOLINTNEXTLINE(performance-unnecessary-value-param)
void set_nvrtc_folders(std::vector<std::string> /*folders*/) {}

std::string compile_kernel(const std::string& /*source*/, int /*capability*/) {
  fail<TypeError>(info().problem);
}

}  // namespace keyfold::cuda
