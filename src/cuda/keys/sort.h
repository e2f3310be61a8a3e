// keyfold's calls into CUB, which are slow to compile and so kept in one place.
#pragma once

#include "cuda/runtime/queue.h"

namespace keyfold::cuda {

/// Two contiguous tensors of one size: both of 4-byte elements, or both of 8-byte ones.
struct Pairs {
  Tensor keys;  ///< Unsigned.
  Tensor payload;
};

/// Sorts stably by the low `bits` of the keys, and uses up `pairs`. The sorted payload may have
/// moved to new memory with `lifetime`.
Pairs sort_pairs(const Queue& queue, Pairs pairs, int bits, Lifetime lifetime);

/// The same for 4-byte pairs that must stay as they are.
Pairs sort_copy_of_pairs(const Queue& queue, const Pairs& pairs, int bits);

/// Replaces each number by the sum of those before it.
void exclusive_sum(const Queue& queue, int64_t* numbers, int64_t size);

}  // namespace keyfold::cuda
