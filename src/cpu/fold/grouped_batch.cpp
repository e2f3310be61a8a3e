#include "cpu/fold/grouped_batch.h"

#include <numeric>

#include "core/arrays/layout.h"
#include "cpu/runtime/prefetch.h"

namespace keyfold::cpu {
namespace {

constexpr int64_t kMostRows = kMostBatchRows / 2;
constexpr int64_t kMostRuns = 256;
constexpr int64_t kTileBytes = 16 << 10;
// Chunks of columns, in bytes of accumulators. A prepared tile holds a whole block of such rows.
constexpr int64_t kDirectChunkBytes = 8 << 10;
constexpr int64_t kPreparedChunkBytes = 512;
// Each head is a pass of its own over a block's rows, which a shallow one does not repay.
constexpr int64_t kLeastDirectDepth = 4;
constexpr int64_t kMostDirectHeads = 64;

}  // namespace

FoldSetup::FoldSetup(const Fold& given, const Groups& given_groups)
    : fold(given),
      groups(given_groups),
      values(fold.values),
      where(fold.where),
      center(fold.center),
      start(fold.start),
      out(fold.out),
      heads(fold.weights.has_storage() ? fold.weights.shape()[1] : 1),
      depth(fold.out.shape()[2] / heads),
      accumulator_bytes(itemsize(fold.accumulator)),
      term_dtype(fold.value_type()),
      make_terms(fold.has_terms() ? term_maker(fold) : nullptr),
      load_value(converter(values.dtype, term_dtype)),
      load_start(converter(out.dtype, fold.accumulator)),
      store(converter(fold.accumulator, out.dtype)),
      move(converter(out.dtype, out.dtype)) {
  const bool weighted = fold.weights.has_storage();
  const bool has_start = fold.start.has_storage();
  const bool in_turn = !fold.rows.has_storage() && !groups.order.has_storage();
  const bool has_short_row_numbers = in_turn || fold.values.shape()[1] <= highest<uint32_t>();
  reads_directly = !fold.has_terms() && has_short_row_numbers && values.has_packed_columns() &&
                   (heads == 1 || (depth >= kLeastDirectDepth && heads <= kMostDirectHeads)) &&
                   row_kernel(fold.combine, fold.accumulator, values.dtype, weighted, 1) != nullptr;
  writes_directly = !fold.averages && fold.finish == Finish::None &&
                    out.dtype == fold.accumulator && out.has_packed_columns() &&
                    (!has_start || start.has_packed_columns());
  has_plain_segments =
      writes_directly && !has_start && center.data == nullptr && !groups.keys.has_storage();
  chunk_width = std::min(heads * depth, (reads_directly ? kDirectChunkBytes : kPreparedChunkBytes) /
                                            accumulator_bytes);

  const Tensor& rows = fold.rows.has_storage() ? fold.grouped_rows : groups.order;
  if (rows.has_storage() && itemsize(rows.dtype()) == 4) {
    narrow_rows = static_cast<const uint32_t*>(rows.data());
  }
}

int64_t FoldSetup::chunk_count() const {
  return depth > chunk_width ? heads * ceil_div(depth, chunk_width)
                             : ceil_div(heads, chunk_width / depth);
}

Columns FoldSetup::chunk(int64_t outer, int64_t index) const {
  if (depth > chunk_width) {
    const int64_t per_head = ceil_div(depth, chunk_width);
    const int64_t head = index / per_head;
    const int64_t skipped = index % per_head * chunk_width;
    return {outer, head * depth + skipped, head, 1, std::min(chunk_width, depth - skipped)};
  }
  const int64_t head = index * (chunk_width / depth);
  return {outer, head * depth, head, std::min(chunk_width / depth, heads - head), depth};
}

BatchFolder::BatchFolder(const FoldSetup& setup) : setup_(setup) {
  const int64_t row_bytes = setup.chunk_width * setup.accumulator_bytes;
  const int64_t tile_rows = std::clamp<int64_t>(kTileBytes / row_bytes, 1, kMostRows);
  usual_rows_ = setup.reads_directly ? kMostRows / (setup.heads > 1 ? 4 : 1) : 2 * tile_rows;
  // Scalars are folded eight blocks at a time.
  if (setup.chunk_width == 1) usual_rows_ = kMostBatchRows;
  most_runs_ = setup.writes_directly ? kMostRuns : std::min(tile_rows, kMostRuns);
  most_runs_ = std::min(most_runs_, setup.groups.size + 1);
  const int64_t rows = std::min(std::max(usual_rows_, kBlock), setup.groups.size);
  const int64_t result_bytes = setup.writes_directly ? 0 : most_runs_ * row_bytes;
  const int64_t tile_bytes =
      setup.reads_directly
          ? 0
          : rows * std::max(row_bytes, setup.chunk_width * itemsize(setup.term_dtype));
  // The values are packed before they are converted, and may be wider than the accumulators.
  const int64_t raw_bytes =
      setup.reads_directly ? 0 : rows * setup.chunk_width * setup.values.item_bytes;
  const int64_t weight_bytes =
      setup.fold.weights.has_storage()
          ? rows * std::min(setup.heads, setup.chunk_width) * setup.accumulator_bytes
          : 0;

  const auto lay_out = [&](std::byte* base) {
    int64_t used = 0;
    const auto take = [&]<class T>(T*& part, int64_t count) {
      if (base != nullptr) part = reinterpret_cast<T*>(base + used);
      used += round_up(count * int64_t{sizeof(T)}, kLineBytes);
    };
    take(runs_, most_runs_);
    take(run_keys_, most_runs_);
    take(result_keys_, most_runs_);
    take(result_counts_, most_runs_);
    take(positions_, rows + kMostRowsAhead);
    take(offsets_, std::max(rows, most_runs_));
    take(rows_, rows + kMostRowsAhead);
    take(results_, result_bytes);
    take(weights_, weight_bytes);
    take(tile_, tile_bytes);
    take(where_, setup.where.data != nullptr ? rows * setup.chunk_width : 0);
    take(operands_, std::max(tile_bytes, result_bytes));
    take(spare_, std::max(tile_bytes, raw_bytes));
    return used;
  };
  memory_ = allocate_memory(lay_out(nullptr), 1);
  lay_out(static_cast<std::byte*>(memory_.get()));
}

void BatchFolder::begin(const Columns& columns) {
  if (kernel_ == nullptr || columns.depth != columns_.depth || columns.heads != columns_.heads) {
    const Fold& fold = setup_.fold;
    kernel_ =
        setup_.reads_directly
            ? row_kernel(fold.combine, fold.accumulator, setup_.values.dtype,
                         fold.weights.has_storage(), columns.depth)
            : row_kernel(fold.combine, fold.accumulator, fold.accumulator, false, columns.width());
  }
  columns_ = columns;
}

const void* BatchFolder::load_start(int64_t key, std::byte* to) const {
  if (setup_.start.data == nullptr) return nullptr;
  setup_.load_start(row_of(setup_.start, key), setup_.start.column_stride, to,
                    setup_.accumulator_bytes, columns_.width());
  return to;
}

void BatchFolder::add_staged_segment(int64_t key, int64_t begin, int64_t end, int64_t count) {
  std::byte* to = results_ + result_count_ * columns_.width() * setup_.accumulator_bytes;
  result_keys_[result_count_] = key;
  result_counts_[result_count_++] = count;
  add_run(key, begin, end, load_start(key, to), to);
}

int64_t BatchFolder::add_plain_segments(int64_t first, int64_t last) {
  const int64_t* offsets = setup_.groups.offsets.data_as<int64_t>();
  const int64_t stride = setup_.out.row_stride;
  for (; first < last; flush()) {
    if (run_count_ == 0) first_slot_ = offsets[first];
    const int64_t base = first_slot_;
    const int64_t most_rows = std::max(usual_rows_, run_count_ == 0 ? kBlock : 0);
    const int64_t stop = std::min(last, first + most_runs_ - run_count_);
    std::byte* to = row_of(setup_.out, first);
    Run* run = runs_ + run_count_;
    bool is_plain = true;
    for (int64_t begin = offsets[first] - base; first < stop; ++first, to += stride) {
      const int64_t end = offsets[first + 1] - base;
      is_plain = end > begin && end - begin <= kBlock;
      if (!is_plain || end > most_rows) break;
      *run++ = {static_cast<int32_t>(begin), static_cast<int32_t>(end), nullptr, to};
      begin = end;
    }
    run_count_ = run - runs_;
    if (!is_plain) break;
  }
  return first;
}

void BatchFolder::add_block(int64_t key, int64_t begin, int64_t end, bool is_first, std::byte* to) {
  if (is_full(end)) flush();
  add_run(key, begin, end, is_first ? load_start(key, to) : nullptr, to);
}

void BatchFolder::add_empty(int64_t key) const {
  const Rows& out = setup_.out;
  const int64_t width = columns_.width();
  if (setup_.start.data != nullptr) {
    setup_.move(row_of(setup_.start, key), setup_.start.column_stride, row_of(out, key),
                out.column_stride, width);
  } else if (width > 4 && out.has_packed_columns() && setup_.fold.fill.is_zero()) {
    memset(row_of(out, key), 0, width * out.item_bytes);
  } else {
    setup_.move(setup_.fold.fill.bytes.data(), 0, row_of(out, key), out.column_stride, width);
  }
}

void BatchFolder::find_positions(int64_t n) {
  const Tensor& order = setup_.groups.order;
  if (!order.has_storage()) {
    std::iota(positions_, positions_ + n, first_slot_);
  } else if (order.dtype() == DType::UInt32) {
    std::copy_n(order.data_as<uint32_t>() + first_slot_, n, positions_);
  } else {
    std::copy_n(order.data_as<int64_t>() + first_slot_, n, positions_);
  }
}

/// Writes the row of each of the first n positions, times `scale`.
template <class Word>
void BatchFolder::look_up_rows(int64_t n, int64_t scale, Word* __restrict to) const {
  const int64_t* __restrict positions = positions_;
  const Tensor& rows = setup_.fold.rows;
  if (!rows.has_storage()) {
    for (int64_t i = 0; i < n; ++i) to[i] = static_cast<Word>(positions[i] * scale);
    return;
  }
  visit_integer(rows.dtype(), [&]<class Id>() {
    const Id* ids = rows.data_as<Id>();
    const int64_t step = rows.strides()[0] / int64_t{sizeof(Id)};
    for (int64_t i = 0; i < n; ++i) {
      to[i] = static_cast<Word>(static_cast<int64_t>(ids[positions[i] * step]) * scale);
    }
  });
}

/// A kernel's batch of n rows as they lie in the values.
RowBatch BatchFolder::direct_batch(int64_t n) {
  const Fold& fold = setup_.fold;
  const Groups& groups = setup_.groups;
  const int64_t kept = groups.offsets.data_as<int64_t>()[groups.count()];
  const int64_t known = std::min(n + kMostRowsAhead, kept - first_slot_);
  RowBatch batch = {row_of(setup_.values, 0), setup_.values.row_stride, rows_, nullptr,
                    columns_.heads,           columns_.depth,           runs_, run_count_};
  const bool packs_weights = fold.weights.has_storage() && !has_weights_in_place();
  if (!groups.order.has_storage() && !fold.rows.has_storage()) {
    batch.base = row_of(setup_.values, first_slot_);
    batch.rows = kRowsInTurn.data();
    if (packs_weights) find_positions(n);
  } else if (setup_.narrow_rows != nullptr && known == n + kMostRowsAhead) {
    batch.rows = setup_.narrow_rows + first_slot_;
    if (packs_weights) find_positions(n);
  } else {
    find_positions(known);
    if (setup_.narrow_rows != nullptr) {
      std::copy_n(setup_.narrow_rows + first_slot_, known, rows_);
    } else {
      look_up_rows(known, 1, rows_);
    }
    std::fill(rows_ + known, rows_ + n + kMostRowsAhead, 0);
  }
  if (fold.weights.has_storage()) batch.weights = pack_weights(n);
  return batch;
}

/// Packs the weights of the chunk's heads. This uses up the positions.
const std::byte* BatchFolder::pack_weights(int64_t n) {
  const Tensor& weights = setup_.fold.weights;
  const int64_t item_bytes = itemsize(weights.dtype());
  const Rows source =
      packed_rows(weights.data(), weights.dtype(), item_bytes, setup_.heads * item_bytes);
  if (has_weights_in_place()) return source.at(0, first_slot_);
  for (int64_t i = 0; i < n; ++i) positions_[i] *= source.row_stride;
  pack_rows(source, source.at(0, 0, columns_.first_head), positions_, n, columns_.heads, weights_);
  return weights_;
}

/// Packs the rows of `source`, which is the values or their mask, that n positions take.
void BatchFolder::pack(const Rows& source, int64_t n, std::byte* to) {
  if (const uint32_t* rows = setup_.narrow_rows; rows != nullptr) {
    for (int64_t i = 0; i < n; ++i) offsets_[i] = rows[first_slot_ + i] * source.row_stride;
  } else {
    look_up_rows(n, source.row_stride, offsets_);
  }
  pack_rows(source, row_of(source, 0), offsets_, n, columns_.width(), to);
}

/// Makes a packed tile of what the fold takes from each of n rows.
const std::byte* BatchFolder::prepare_terms(int64_t n) {
  const Fold& fold = setup_.fold;
  const Rows& values = setup_.values;
  const int64_t width = columns_.width();
  const DType dtype = setup_.term_dtype;
  TermSource source = {.values = tile_, .positions = positions_, .rows = n, .width = width};
  find_positions(n);
  pack(values, n, values.dtype != dtype ? spare_ : tile_);
  if (values.dtype != dtype) {
    setup_.load_value(spare_, values.item_bytes, tile_, itemsize(dtype), n * width);
  }
  if (setup_.where.data != nullptr) {
    pack(setup_.where, n, where_);
    source.where = reinterpret_cast<const uint8_t*>(where_);
  }
  if (fold.weights.has_storage()) {
    source.operands =
        weight_of_each(dtype, pack_weights(n), n * columns_.heads, columns_.depth, operands_);
  } else if (const Rows& center = setup_.center;
             center.data != nullptr && fold.term != Term::Value) {
    for (int64_t r = 0; r < run_count_; ++r) {
      std::fill(offsets_ + runs_[r].begin, offsets_ + runs_[r].end,
                run_keys_[r] * center.row_stride);
    }
    pack_rows(center, row_of(center, 0), offsets_, n, width, operands_);
    source.operands = operands_;
  }
  if (setup_.make_terms != nullptr) {
    setup_.make_terms(fold, source, spare_);
    return spare_;
  }
  if (fold.weights.has_storage()) weigh_function(dtype)(tile_, source.operands, n * width);
  return tile_;
}

void BatchFolder::store_results() {
  const Fold& fold = setup_.fold;
  const int64_t width = columns_.width();
  const int64_t item_bytes = setup_.accumulator_bytes;
  const Rows results = packed_rows(results_, fold.accumulator, item_bytes, width * item_bytes);
  if (fold.averages) divide_rows(results, result_counts_, fold.correction, result_count_, width);
  if (fold.finish != Finish::None) {
    if (const Rows& center = setup_.center; center.data != nullptr) {
      for (int64_t i = 0; i < result_count_; ++i) offsets_[i] = result_keys_[i] * center.row_stride;
      pack_rows(center, row_of(center, 0), offsets_, result_count_, width, operands_);
    }
    tile_function(fold.finish, fold.accumulator)(results_, operands_, result_count_ * width);
  }
  for (int64_t first = 0, last = 0; first < result_count_; first = last) {
    const int64_t key = result_keys_[first];
    while (last < result_count_ && result_keys_[last] - key == last - first) ++last;
    convert_rows(setup_.store, starting_at(results, 0, first),
                 starting_at(setup_.out, columns_.outer, key, columns_.first), last - first, width);
  }
}

void BatchFolder::flush() {
  if (run_count_ == 0) return;
  const int64_t n = runs_[run_count_ - 1].end;
  if (setup_.reads_directly) {
    kernel_(direct_batch(n));
  } else {
    kernel_({prepare_terms(n), columns_.width() * setup_.accumulator_bytes, kRowsInTurn.data(),
             nullptr, 1, columns_.width(), runs_, run_count_});
  }
  if (result_count_ > 0) store_results();
  run_count_ = result_count_ = 0;
}

}  // namespace keyfold::cpu
