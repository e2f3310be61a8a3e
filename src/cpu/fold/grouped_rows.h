// The innermost fold: a plain loop over up to one block of rows, with the sums in registers.
#pragma once

#include <array>
#include <cstddef>
#include <numeric>

#include "core/arrays/dtypes.h"

namespace keyfold::cpu {

/// `rows` is readable this far past the last row of a batch, for prefetching.
inline constexpr int64_t kMostRowsAhead = 64;
inline constexpr int64_t kMostBatchRows = 2048;

/// The `rows` of a batch that takes its rows in turn.
inline constexpr auto kRowsInTurn = [] {
  std::array<uint32_t, kMostBatchRows + kMostRowsAhead> rows = {};
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}();

/// One block of one segment.
struct Run {
  int32_t begin;     ///< Its first row in the batch.
  int32_t end;       ///< Above `begin`.
  const void* from;  ///< Packed accumulators to start from, or null for the identity.
  void* to;          ///< Packed accumulators; may be `from`.
};

struct RowBatch {
  const std::byte* base;
  int64_t stride;
  const uint32_t* rows;  ///< Row i has heads * depth packed elements at base + rows[i] * stride.
  const void* weights;   ///< Accumulators, `heads` for each row; for a weighted kernel only.
  int64_t heads;
  int64_t depth;
  const Run* runs;
  int64_t run_count;

  /// Whether each row follows the one before it in memory.
  bool is_contiguous(int64_t item_bytes) const {
    return rows == kRowsInTurn.data() && stride == heads * depth * item_bytes;
  }
};

using RowKernel = void (*)(const RowBatch& batch);

/// The kernel for rows of `input` with that depth, or null if there is none. There always is an
/// unweighted one whose input is the accumulator.
RowKernel row_kernel(Combine combine, DType accumulator, DType input, bool weighted, int64_t depth);

}  // namespace keyfold::cpu
