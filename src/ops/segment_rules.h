// The shape and type rule that all segment operators share.
#pragma once

#include "keyfold/segment.h"

namespace keyfold {

/// infer::segment_reduce, with the operator's own name for the ids.
Spec segment_rule(const Spec& x, const Spec& ids, std::optional<std::int64_t> num_segments,
                  Reduce reduce, const infer::SegmentOptions& options, const char* ids_argument);

infer::SegmentOptions specs_of(const SegmentOptions& options);

/// `axis` counted from 0. Ids of rank 0 cover no axis, so they work on an x of rank 0 too.
int segment_axis(std::int64_t axis, int x_rank, int covered_axes);

}  // namespace keyfold
