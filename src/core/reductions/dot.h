// sampled_dot and the gradient of weights: one dot product for each position and head.
#pragma once

#include "core/arrays/ids.h"
#include "keyfold/tensor.h"

namespace keyfold {

/// Products go to lane e mod 32, where e counts the (o, d) pairs in row-major order. Each lane is
/// a plain loop from +0; then lane l takes in lane l + 16, then l + 8, and so on down to l + 1.
inline constexpr int kDotLanes = 32;

/// out[i, h] = the sum over o and d of a[o, key of i in a_ids, h * depth + d] times
/// b[o, key of i in b_ids, h * depth + d], or 0 if either id is dropped. No id is rejected.
struct Dot {
  DType accumulator = DType::Float32;  ///< That of a sum; both factors convert to it.
  Tensor a;                            ///< (outer, any length, heads * depth), any strides.
  Tensor b;
  Ids a_ids;  ///< Without storage, position i has key i.
  Ids b_ids;
  Tensor out;  ///< (positions, heads), contiguous accumulators.
};

}  // namespace keyfold
