#pragma once

#include "core/reductions/prefix.h"
#include "cuda/runtime/queue.h"

namespace keyfold::cuda {

/// Runs a sum or decay in float32 in one pass, if there are enough adjacent columns to give the GPU
/// a thread for each. Returns whether it did.
bool try_prefix_by_columns(const Queue& queue, const Prefix& prefix);

}  // namespace keyfold::cuda
