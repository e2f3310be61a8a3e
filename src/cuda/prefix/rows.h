#pragma once

#include "core/reductions/prefix.h"
#include "cuda/runtime/queue.h"

namespace keyfold::cuda {

/// Runs a plain sum of the common types along a contiguous axis. Returns whether it did.
bool try_prefix_by_rows(const Queue& queue, const Prefix& prefix);

}  // namespace keyfold::cuda
