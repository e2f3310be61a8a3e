#pragma once

#include "invocation.h"
#include "keyfold/plan.h"

namespace keyfold::python {

/// An array of ids, the package's Plan, or the native Plan inside that.
SegmentIds to_segment_ids(Invocation& call, nb::handle ids, const char* argument = "ids");

}  // namespace keyfold::python
