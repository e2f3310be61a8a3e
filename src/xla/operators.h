#pragma once

#include "xla/frame.h"

namespace keyfold::xla {

/// Runs the operator that the attribute "operator" names, into the frame's results.
void run_operator(const Frame& frame);

}  // namespace keyfold::xla
