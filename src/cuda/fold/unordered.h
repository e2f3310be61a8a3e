#pragma once

#include "core/backend.h"
#include "cuda/runtime/queue.h"

namespace keyfold::cuda {

/// Runs a minimum, a maximum or an integer sum of short rows with atomics, since no order can
/// change its bits. Returns whether it did.
bool try_fold_unordered(const Queue& queue, const Fold& fold, const Ids& ids);

}  // namespace keyfold::cuda
