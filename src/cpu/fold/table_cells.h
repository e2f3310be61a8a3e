// The innermost loop of a fold by table: each value is combined into its key's cell of a table.
#pragma once

#include <cstddef>

#include "core/backend.h"

namespace keyfold::cpu {

/// A cell is a row of accumulators and this word. Its low nine bits count the values in the open
/// block, up to 256, and the bits above them count the blocks before it.
using CellState = uint32_t;
inline constexpr CellState kBlockIsFull = kBlock;
inline constexpr CellState kOneBlock = 2 * kBlock;

constexpr int64_t count_in(CellState state) {
  return state / kOneBlock * kBlock + state % kOneBlock;
}

/// The state after that many values, at least one.
constexpr CellState state_after(int64_t count) {
  return static_cast<CellState>((count - 1) / kBlock * kOneBlock + (count - 1) % kBlock + 1);
}

/// Up to this size, a row has its state right after it. Wider rows have theirs in an array apart,
/// so that they can be the rows of the result.
inline constexpr int64_t kWidestJoinedBytes = 16;

/// Called before the batch's value `index` goes into a full cell. Returns true to hold it back.
class FullCellHandler {
 public:
  virtual bool on_full(uint32_t key, int64_t index) = 0;

 protected:
  ~FullCellHandler() = default;
};

/// Memory that the next batch will read, fetched while this one computes.
struct Upcoming {
  const std::byte* data = nullptr;
  int64_t bytes = 0;
};

/// A batch's keys and picks are readable, and valid, this far past its end.
inline constexpr int64_t kCellsAhead = 32;

/// Values of this size are filtered out of the input with their keys, so their kernels take no
/// picks.
inline constexpr int64_t kFilteredRowBytes = 4;

struct CellBatch {
  std::byte* table;
  CellState* states;      ///< If they lie apart.
  const uint32_t* slots;  ///< If they do, for a large table without picks: each key's row, or null.
  int64_t width;
  const uint32_t* keys;
  const uint32_t* picks;    ///< For `run_picked`: each key's row in `values`.
  const std::byte* values;  ///< Packed rows. A kernel reads `lanes` of each and ignores extra ones.
  int64_t count;
  FullCellHandler* handler;
  Upcoming upcoming_ids;
  Upcoming upcoming_values;
  bool bypasses_l3;          ///< In fetching those.
  const std::byte* centers;  ///< For a kernel from `moment_kernel`. The dropped key has one too.
};

struct CellKernel {
  using Run = void (*)(const CellBatch& batch);

  Run run = nullptr;
  Run run_picked = nullptr;  ///< Null for rows of kFilteredRowBytes.
  bool joined = true;
  bool large_table = false;
  /// False if the order cannot matter. A state is then 1 once its key has occurred.
  bool counts = true;
  int64_t lanes = 0;
  int64_t cell_bytes = 0;  ///< From one row of the table to the next.
  Element identity;
};

/// The kernel for rows of `width` accumulators; its `run` is null if there is none. One for a
/// `large_table` prefetches cells.
CellKernel cell_kernel(Combine combine, DType accumulator, int64_t width, bool large_table);

/// For the passes of a mean or variance of packed scalars, a `run` for the same table that takes
/// the values and makes their terms itself, in two thirds of the time. Null for any other fold.
CellKernel::Run moment_kernel(const Fold& fold, bool large_table);

}  // namespace keyfold::cpu
