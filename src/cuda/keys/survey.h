// Finding out whether ids are in order already, so that they need no sort.
#pragma once

#include "core/backend.h"
#include "cuda/runtime/queue.h"

namespace keyfold::cuda {

/// Whether the ids may stand for their sorted keys. It never waits: unless that is known, it is a
/// guess from this number of keys' earlier calls, which the queue's Speculation then checks.
bool take_as_sorted(const Queue& queue, const Ids& ids);

}  // namespace keyfold::cuda
