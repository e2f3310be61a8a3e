// All that the rest of keyfold knows of CUDA. A build without it links absent.cpp instead.
#pragma once

#include "core/backend.h"
#include "keyfold/runtime.h"

namespace keyfold::cuda {

/// Throws TypeError if this build or this machine lacks that GPU.
const Backend& backend(int gpu);

CudaInfo info();

/// Lends a GPU tensor to the stream `consumer`, without blocking the host: that stream waits for
/// the current one, and the memory is not reused before that stream is done with it.
KEYFOLD_API void hand_over(const Tensor& tensor, void* consumer);

/// Blocks until the current stream's work on that GPU is done.
KEYFOLD_API void wait_for_stream(int gpu);

}  // namespace keyfold::cuda
