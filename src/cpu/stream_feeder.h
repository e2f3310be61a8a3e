// One worker's part of a streaming fold: it feeds positions, in input order, into a table.
#pragma once

#include <optional>

#include "cpu/keys.h"
#include "cpu/sift.h"
#include "cpu/stream_table.h"

namespace keyfold::cpu {

class alignas(128) Feeder final : public FullCellHandler {
 public:
  Feeder(const Fold& fold, const Ids& ids, const CellKernel& kernel, const CellTable& table);

  /// Takes the positions in [begin, end); with a `range`, only those whose keys lie in it.
  void feed(int64_t begin, int64_t end, std::optional<KeyRange> range = {});

  /// For a share of the input that has `before[key]` values ahead of it. The values that complete
  /// an earlier share's open block are set aside, so that this table's blocks start in step.
  void skip_open_blocks(const uint32_t* before);

  /// Continues this table with the share that follows it.
  void absorb(Feeder& next);

  KeyedRows& log() { return log_; }

  bool on_full(uint32_t key, const std::byte* value) override;

 private:
  struct ValueTile {
    const std::byte* values;
    int64_t size;
  };

  /// Some accumulators from position `first` on: the values themselves, or a copy in `buffer`.
  ValueTile value_tile(int64_t first, int64_t end, std::byte* buffer) const;
  CellBatch batch_of(const uint32_t* keys, const void* values, int64_t count);
  void feed_tiles(int64_t begin, int64_t end, std::optional<KeyRange> range);
  void feed_sifted(int64_t begin, int64_t end, KeyRange range);

  const Fold& fold_;
  const Ids& ids_;
  const CellKernel& kernel_;
  const CellTable& table_;
  KeyReader<uint32_t> reader_;
  Rows values_;
  int64_t value_stride_;
  KeyedRows log_;
  KeyedRows stash_;
  std::vector<uint8_t> to_stash_;
};

}  // namespace keyfold::cpu
