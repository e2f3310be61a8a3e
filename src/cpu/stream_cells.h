// The innermost loop of a streaming fold: each value is combined into its key's cell of a table.
#pragma once

#include <cstddef>

#include "core/dtypes.h"

namespace keyfold::cpu {

/// A cell is `lanes` accumulators followed by this word. Its low nine bits count the values in the
/// open block, up to 256, and the bits above them count the blocks before it.
using CellState = uint32_t;
inline constexpr CellState kBlockIsFull = kBlock;
inline constexpr CellState kOneBlock = 2 * kBlock;

constexpr int64_t count_in(CellState state) {
  return state / kOneBlock * kBlock + state % kOneBlock;
}

/// Called before a value goes into a full cell. It returns true if it has taken the value itself.
class FullCellHandler {
 public:
  virtual bool on_full(uint32_t key, const std::byte* value) = 0;

 protected:
  ~FullCellHandler() = default;
};

/// Memory that the next batch will read, fetched while this one computes.
struct Upcoming {
  const std::byte* data = nullptr;
  int64_t bytes = 0;
};

/// The keys, or the picks if there are any, are readable this far past the end of a batch.
inline constexpr int64_t kCellsAhead = 32;

/// Rows of this size are copied out of the input instead, so their kernels take no picks.
inline constexpr int64_t kSiftedRowBytes = 4;

struct CellBatch {
  std::byte* table;
  int64_t cell_bytes;
  const uint32_t* keys;
  const uint16_t* picks;    ///< The indices of the keys and values to take; null for all.
  const std::byte* values;  ///< `lanes` accumulators are readable at each; extra ones are ignored.
  int64_t value_stride;
  int64_t count;
  FullCellHandler* handler;
  std::array<Upcoming, 2> upcoming = {};
};

struct CellKernel {
  void (*run)(const CellBatch& batch) = nullptr;
  int64_t lanes = 0;
  int64_t cell_bytes = 0;
  Element identity;
};

/// The kernel for rows of `width` accumulators; its `run` is null if there is none. One for a
/// `large_table` prefetches cells.
CellKernel cell_kernel(Combine combine, DType accumulator, int64_t width, bool picked,
                       bool large_table);

}  // namespace keyfold::cpu
