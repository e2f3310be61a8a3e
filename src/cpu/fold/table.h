// The state of a fold by table: a cell for each key, and a log of the blocks that filled up.
#pragma once

#include <vector>

#include "core/backend.h"
#include "cpu/fold/table_cells.h"
#include "cpu/rows/rows.h"
#include "cpu/runtime/memory.h"

namespace keyfold::cpu {

/// Rows of accumulators with their keys, in the order in which they were added.
struct KeyedRows {
  void push(uint32_t key, const std::byte* row, int64_t row_bytes) {
    keys.push_back(key);
    rows.insert(rows.end(), row, row + row_bytes);
  }
  void append(const KeyedRows& other) {
    keys.insert(keys.end(), other.keys.begin(), other.keys.end());
    rows.insert(rows.end(), other.rows.begin(), other.rows.end());
  }

  std::vector<uint32_t> keys;
  std::vector<std::byte> rows;
};

/// Whether the rows of `out` can serve as accumulators, which saves a table and a copy.
bool can_fold_in_place(const Fold& fold);

/// What every strategy with a table works on.
struct TableFold {
  const Fold& fold;
  const Ids& ids;
  CellKernel kernel;
  int workers;
  bool out_is_zero;
  bool bypasses_l3 = false;  ///< As in FoldChoice.
};

/// Cells for the keys below the fold's limit. The key `limit` stands for the dropped values.
class CellTable {
 public:
  /// The table that leads to the result.
  explicit CellTable(const TableFold& job);
  /// One worker's own table, in which at most `most_keys` keys will be opened.
  CellTable(const TableFold& job, int64_t most_keys);

  int64_t limit() const { return limit_; }
  int64_t row_bytes() const { return row_bytes_; }
  const Rows& cells() const { return cells_; }
  std::byte* cell(int64_t key) const { return cells_.at(0, slots_ != nullptr ? slots_[key] : key); }
  CellState& state(int64_t key) const {
    return *reinterpret_cast<CellState*>(states_ + key * state_stride_);
  }
  /// Without a cell for them, dropped values find a full block and must be held back.
  bool takes_dropped_values() const { return kernel_.joined; }

  /// A batch for this table that still lacks its keys and values.
  CellBatch batch(FullCellHandler* handler) const;

  /// Gives keys [first, last) no count, and the fold's start values or the identity.
  void reset(int64_t first, int64_t last, bool from_start = true) const;

  /// Gives one key of a worker's own table an empty cell.
  void open(uint32_t key);

  /// Moves a key's open block to the log, and opens an empty one.
  void close_block(uint32_t key, KeyedRows& log) const;

  /// Logs the last block of each key in [first, last) that has more than one.
  void log_last_blocks(int64_t first, int64_t last, KeyedRows& log) const;

  /// Writes the results of keys [first, last).
  void store(int64_t first, int64_t last) const;

  /// How many workers a pass over all cells deserves. The next two use them.
  int workers() const;
  void reset_all() const;
  /// Writes all results. Those of the logged keys are the folds of their blocks.
  void finish(const KeyedRows& log) const;

 private:
  void fold_blocks(const KeyedRows& log) const;
  void lay_out(int64_t rows, bool slotted);

  const Fold& fold_;
  const CellKernel& kernel_;
  int64_t limit_;
  int64_t width_;
  int64_t row_bytes_;
  bool out_is_zero_;
  bool in_place_ = false;
  Memory memory_;
  std::byte* identity_ = nullptr;  ///< An empty cell that others are copied from.
  Rows cells_;
  std::byte* states_ = nullptr;
  int64_t state_stride_ = 0;
  uint32_t* slots_ = nullptr;
  uint32_t slots_used_ = 0;
};

}  // namespace keyfold::cpu
