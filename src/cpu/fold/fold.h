// Steering and watching this thread's folds, for tests and tuning.
#pragma once

#include "cpu/fold/choose.h"

namespace keyfold::cpu {

/// Where that strategy cannot run, or declines, the usual choice is made.
void force_strategy(std::optional<Strategy> strategy);

Strategy last_strategy();

}  // namespace keyfold::cpu
