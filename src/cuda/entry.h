// All that the rest of keyfold knows of CUDA. A build without it links absent.cpp instead.
#pragma once

#include "core/backend.h"
#include "keyfold/runtime.h"

namespace keyfold::cuda {

/// Throws TypeError if this build or this machine lacks that GPU.
const Backend& backend(int gpu);

CudaInfo info();

// As in ops/backends.h.
void hand_over(const Tensor& tensor, void* consumer);
void wait_for_stream(int gpu);

}  // namespace keyfold::cuda
