// All that the rest of keyfold knows of CUDA. A build without it links absent.cpp instead.
#pragma once

#include "core/backend.h"
#include "keyfold/runtime.h"

namespace keyfold::cuda {

/// Throws TypeError if this build or this machine lacks that GPU, and Error if the build has no
/// code for it.
const Backend& backend(int gpu);

CudaInfo info();

// As in ops/backends.h.
void hand_over(const Tensor& tensor, void* consumer);
std::function<void()> mark_stream(int gpu);
int current_gpu();
void set_nvrtc_folders(std::vector<std::string> folders);

/// Machine code for that compute capability (80 for sm_80), or PTX if NVRTC is older than that.
std::string compile_kernel(const std::string& source, int capability);

}  // namespace keyfold::cuda
