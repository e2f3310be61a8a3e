// Threads of keyfold's own, for where OpenMP's cannot serve: it wakes its whole team for every
// region, and has no threads after `fork`.
#pragma once

#include <functional>

namespace keyfold::cpu {

/// Calls f(worker), which must not throw, for each worker. It wakes at most one thread for each but
/// the first, and the caller runs those that no other thread has begun.
void run_crew(int workers, const std::function<void(int)>& f);

}  // namespace keyfold::cpu
