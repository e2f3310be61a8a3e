// The innermost fold: a plain loop over up to one block of rows, with the sums in registers.
#pragma once

#include <cstddef>

#include "core/arrays/dtypes.h"

namespace keyfold::cpu {

/// `offsets` is readable this far past the last row of a batch, for prefetching.
inline constexpr int64_t kMostRowsAhead = 32;

/// One block of one segment.
struct Run {
  int32_t begin;     ///< Its first row in the batch.
  int32_t end;       ///< Above `begin`.
  const void* from;  ///< Packed accumulators to start from, or null for the identity.
  void* to;          ///< Packed accumulators; may be `from`.
};

struct RowBatch {
  const std::byte* base;
  const int64_t* offsets;  ///< Row i has heads * depth packed elements at base + offsets[i].
  const void* weights;     ///< Accumulators, `heads` for each row; for a weighted kernel only.
  int64_t heads;
  int64_t depth;
  const Run* runs;
  int64_t run_count;
  bool contiguous = false;  ///< Each row follows the one before it in memory.
};

using RowKernel = void (*)(const RowBatch& batch);

/// The kernel for rows of `input` with that depth, or null if there is none. There always is an
/// unweighted one whose input is the accumulator.
RowKernel row_kernel(Combine combine, DType accumulator, DType input, bool weighted, int64_t depth);

}  // namespace keyfold::cpu
