// The state of a streaming fold: a cell for each key, and a log of the blocks that filled up.
#pragma once

#include <vector>

#include "core/backend.h"
#include "cpu/memory.h"
#include "cpu/rows.h"
#include "cpu/stream_cells.h"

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

/// Cells for the keys below `limit`, and one more that takes in the dropped values.
class CellTable {
 public:
  CellTable(const Fold& fold, const CellKernel& kernel, int64_t limit);

  int64_t limit() const { return limit_; }
  int64_t row_bytes() const { return row_bytes_; }
  std::byte* cell(int64_t key) const { return cells_.at(0, key); }
  CellState& state(int64_t key) const {
    return *reinterpret_cast<CellState*>(cell(key) + row_bytes_);
  }

  /// Gives keys [first, last) their start values and no count.
  void reset(int64_t first, int64_t last) const;
  void set_to_identity(int64_t key) const { memcpy(cell(key), identity(), row_bytes_); }

  /// Moves a key's open block to the log, and opens an empty one.
  void close_block(uint32_t key, KeyedRows& log) const;

  /// Logs the last block of each key in [first, last) that has more than one.
  void log_last_blocks(int64_t first, int64_t last, KeyedRows& log) const;

  /// Replaces the accumulators of the logged keys with the fold of their blocks.
  void fold_blocks(const KeyedRows& log) const;

  /// Writes the results of keys [first, last).
  void store(int64_t first, int64_t last) const;

 private:
  /// A spare cell that others are copied from.
  std::byte* identity() const { return cell(limit_ + 1); }

  const Fold& fold_;
  int64_t limit_;
  int64_t width_;
  int64_t row_bytes_;
  Memory memory_;
  Rows cells_;
};

}  // namespace keyfold::cpu
