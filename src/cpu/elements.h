// ScatterElements and GatherElements straight from the indices, without an array of keys.
//
// Both take arguments that have passed the operator's shape rule. They return false for a case that
// is not theirs, an index out of range included, and the operator then gives the result or error.
#pragma once

#include "core/portable.h"
#include "keyfold/export.h"
#include "keyfold/options.h"
#include "keyfold/tensor.h"

namespace keyfold::cpu {

/// `out` overlaps nothing, and holds unspecified values after false.
KEYFOLD_API bool try_gather_elements(const Tensor& data, const Tensor& indices, int64_t axis,
                                     const Tensor& out);

/// `out` is `data` itself or overlaps nothing, and is unchanged after false.
KEYFOLD_API bool try_scatter_elements(const Tensor& data, const Tensor& indices,
                                      const Tensor& updates, Reduce reduce, int64_t axis,
                                      const Tensor& out);

}  // namespace keyfold::cpu
