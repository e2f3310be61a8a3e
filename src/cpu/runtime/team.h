// OpenMP ends the process if it cannot start a thread. So a team grows only by threads that have
// been shown to start.
#pragma once

#include <functional>

namespace keyfold::cpu {

/// Calls f(thread, threads) on each of a team of at most `wanted` OpenMP threads.
void run_team(int wanted, const std::function<void(int, int)>& f);

/// How many threads this thread's team has now, itself included.
int team_size();

}  // namespace keyfold::cpu
