// One worker's part of a fold over groups. It collects blocks into batches; for each batch it
// finds the rows, prepares them if no kernel reads them as they are, folds, and stores.
#pragma once

#include "core/backend.h"
#include "cpu/fold/grouped_rows.h"
#include "cpu/rows/rows.h"
#include "cpu/rows/tile_math.h"
#include "cpu/rows/tile_terms.h"
#include "cpu/runtime/memory.h"

namespace keyfold::cpu {

/// Neighbouring columns of one outer index: whole heads, or a part of one.
struct Columns {
  int64_t outer = 0;
  int64_t first = 0;
  int64_t first_head = 0;
  int64_t heads = 1;
  int64_t depth = 0;

  int64_t width() const { return heads * depth; }
};

/// What the workers of one fold share: its arrays, and the choice of how to read and write them.
struct FoldSetup {
  FoldSetup(const Fold& fold, const Groups& groups);

  /// The columns are handled in this many chunks for each outer index.
  int64_t chunk_count() const;
  Columns chunk(int64_t outer, int64_t index) const;

  const Fold& fold;
  const Groups& groups;
  Rows values, where, center, start, out;
  int64_t heads;
  int64_t depth;
  int64_t accumulator_bytes;
  DType term_dtype;         ///< What values convert to before the term is applied.
  bool reads_directly;      ///< A kernel takes the values and weights as they are.
  bool writes_directly;     ///< A kernel's accumulators are the elements of `out`.
  bool has_plain_segments;  ///< A segment needs nothing but the kernel, and its key is its number.
  int64_t chunk_width;
  const uint32_t* narrow_rows = nullptr;  ///< Each slot's row of the values, if that is at hand.
  TermMaker make_terms;                   ///< Null unless the fold has terms.
  Converter load_value, load_start, store, move;
};

class BatchFolder {
 public:
  /// Takes all the memory that it will need.
  explicit BatchFolder(const FoldSetup& setup);

  void begin(const Columns& columns);

  /// Blocks come in order of their slots. This one is a whole segment that stands for `count`
  /// contributions.
  void add_segment(int64_t key, int64_t begin, int64_t end, int64_t count) {
    if (is_full(end)) flush();
    if (!setup_.writes_directly) return add_staged_segment(key, begin, end, count);
    add_run(key, begin, end, setup_.start.data != nullptr ? row_of(setup_.start, key) : nullptr,
            row_of(setup_.out, key));
  }

  /// The same for plain segments from `first` on. Returns the first that is empty or long, or
  /// `last`.
  int64_t add_plain_segments(int64_t first, int64_t last);

  /// One of several blocks of a segment, whose accumulators go to `to`.
  void add_block(int64_t key, int64_t begin, int64_t end, bool is_first, std::byte* to);

  void add_empty(int64_t key) const;
  void flush();

 private:
  std::byte* row_of(const Rows& rows, int64_t key) const {
    return rows.at(columns_.outer, key, columns_.first);
  }
  bool is_full(int64_t end) const {
    return run_count_ == most_runs_ || (run_count_ > 0 && end - first_slot_ > usual_rows_);
  }
  void add_run(int64_t key, int64_t begin, int64_t end, const void* from, void* to) {
    if (run_count_ == 0) first_slot_ = begin;
    run_keys_[run_count_] = key;
    runs_[run_count_++] = {static_cast<int32_t>(begin - first_slot_),
                           static_cast<int32_t>(end - first_slot_), from, to};
  }
  void add_staged_segment(int64_t key, int64_t begin, int64_t end, int64_t count);
  const void* load_start(int64_t key, std::byte* to) const;
  void find_positions(int64_t n);
  template <class Word>
  void look_up_rows(int64_t n, int64_t scale, Word* to) const;
  RowBatch direct_batch(int64_t n);
  bool has_weights_in_place() const {
    return !setup_.groups.order.has_storage() && columns_.heads == setup_.heads;
  }
  const std::byte* pack_weights(int64_t n);
  void pack(const Rows& source, int64_t n, std::byte* to);
  const std::byte* prepare_terms(int64_t n);
  void store_results();

  const FoldSetup& setup_;
  Columns columns_;
  RowKernel kernel_ = nullptr;
  int64_t usual_rows_;  ///< A batch holds this many rows, or one longer block.
  int64_t most_runs_;
  int64_t first_slot_ = 0;
  int64_t run_count_ = 0;
  int64_t result_count_ = 0;

  Memory memory_;
  Run* runs_;
  int64_t *run_keys_, *result_keys_, *result_counts_, *positions_, *offsets_;
  uint32_t* rows_;
  std::byte *results_, *weights_, *tile_, *where_, *operands_, *spare_;
};

}  // namespace keyfold::cpu
