// The gathers, for callers that own the result's memory. They have run the shape rule, and `out`
// has its Spec, is contiguous and overlaps nothing. An error may leave it partly written.
#pragma once

#include "keyfold/scatter.h"

namespace keyfold {

KEYFOLD_API void gather_nd_into(const Tensor& data, const Tensor& indices,
                                const GatherNdOptions& options, const Tensor& out);
KEYFOLD_API void gather_elements_into(const Tensor& data, const Tensor& indices,
                                      const GatherElementsOptions& options, const Tensor& out);

}  // namespace keyfold
