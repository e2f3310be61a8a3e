// One worker's part of a fold by table: it feeds positions, in input order, into a table.
#pragma once

#include "cpu/fold/table.h"
#include "cpu/fold/table_terms.h"
#include "cpu/keys/filter.h"
#include "cpu/keys/partition.h"
#include "cpu/keys/reader.h"

namespace keyfold::cpu {

/// Rows of some array, by number, with the keys that they are to be combined into.
struct RowList {
  std::vector<uint32_t> keys;
  std::vector<uint32_t> rows;
};

class alignas(128) Feeder final : public FullCellHandler {
 public:
  Feeder(const TableFold& job, CellTable& table);

  /// Takes the positions in [begin, end).
  void feed(int64_t begin, int64_t end);
  /// Takes all positions whose keys lie in `range`.
  void feed(KeyRange range);
  /// Takes one bucket of a round, whose items are terms.
  void feed(const Partition& round, int bucket);

  /// For a share of the input that has `before[key]` values ahead of it. Values of a key's first
  /// block, or of one that an earlier share began, are deferred. The rest start in step.
  /// About `expected` will be.
  void defer_open_blocks(const uint32_t* before, int64_t expected);
  const RowList& deferred() const { return deferred_; }

  /// Continues this table's keys in `range` with a later share, which deferred its open blocks.
  void continue_with(const Feeder& next, KeyRange range);

  /// Combines another table's keys in `range` into this one, for a kernel that does not count.
  void merge(const CellTable& other, KeyRange range);

  KeyedRows& log() { return log_; }

  bool on_full(uint32_t key, int64_t index) override;

 private:
  struct Tile;

  /// A batch that fetches the n positions from `first` on, if there are that many.
  CellBatch batch_before(int64_t first, int64_t n);

  /// Defers those of the tile's n keys that are due, drops them from it, and returns their number.
  int64_t defer_from(int64_t n, Tile& tile);

  // These run a batch whose keys are in the tile, with ascending numbers as their words.

  /// The numbers are positions, counted from `first`.
  void run_positions(int64_t first, CellBatch batch, Tile& tile);
  /// The numbers are rows of `source`, below `length`.
  void run_rows(const Rows& source, int64_t length, CellBatch batch, Tile& tile);
  template <class Pick>
  void run_copied(CellBatch batch, Tile& tile, Pick pick);

  const Fold& fold_;
  const Ids& ids_;
  const CellKernel& kernel_;
  CellKernel::Run run_moments_;
  CellTable& table_;
  KeyReader<uint32_t> reader_;
  TermReader terms_;
  Rows values_;
  int64_t length_;
  bool bypasses_l3_;
  int64_t tile_position_ = 0;
  KeyedRows log_;
  std::vector<uint16_t> to_defer_;
  RowList deferred_;
  std::vector<uint32_t> opened_;
};

}  // namespace keyfold::cpu
