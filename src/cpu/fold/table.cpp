#include "cpu/fold/table.h"

#include <utility>

#include "cpu/fold/grouped.h"
#include "cpu/kernels.h"
#include "cpu/rows/tile_math.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/prefetch.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

constexpr int64_t kKeysAtOnce = 512;
constexpr int64_t kMostBytesAtOnce = 16 << 10;

/// Fills n items at `to` with the one at `item`.
void repeat(const std::byte* item, int64_t item_bytes, std::byte* to, int64_t n) {
  memcpy(to, item, item_bytes);
  for (int64_t done = 1; done < n; done *= 2) {
    memcpy(to + done * item_bytes, to, std::min(done, n - done) * item_bytes);
  }
}

void fill_rows(const Rows& out, const int64_t* keys, int64_t n, int64_t width, Element value) {
  visit_width(out.item_bytes, [&, out]<int64_t kBytes>() {
    for (int64_t column = 0; column < width; ++column) {
      for (int64_t i = 0; i < n; ++i) memcpy(out.at(0, keys[i], column), &value, kBytes);
    }
  });
}

}  // namespace

bool can_fold_in_place(const Fold& fold) {
  const Rows out(fold.out);
  return fold.out_is_new && fold.finish == Finish::None && out.dtype == fold.accumulator &&
         out.has_packed_columns() && out.row_stride == fold.out.shape()[2] * out.item_bytes;
}

CellTable::CellTable(const TableFold& job) : CellTable(job, highest<int64_t>()) {}

CellTable::CellTable(const TableFold& job, int64_t most_keys)
    : fold_(job.fold),
      kernel_(job.kernel),
      limit_(fold_.out.shape()[1]),
      width_(fold_.out.shape()[2]),
      row_bytes_(kernel_.lanes * itemsize(fold_.accumulator)),
      out_is_zero_(job.out_is_zero) {
  if (kernel_.joined) {
    lay_out(limit_ + 1, false);
  } else {
    in_place_ = most_keys == highest<int64_t>() && can_fold_in_place(fold_);
    const bool slotted = kernel_.large_table && most_keys < limit_;
    lay_out(in_place_ ? 0 : (slotted ? most_keys : limit_), slotted);
  }
  memset(identity_, 0, kernel_.cell_bytes);
  repeat(kernel_.identity.bytes.data(), cells_.item_bytes, identity_, kernel_.lanes);
  state(limit_) = kBlockIsFull;
  if (takes_dropped_values()) open(limit_);
}

void CellTable::lay_out(int64_t rows, bool slotted) {
  const bool joined = kernel_.joined;
  const int64_t cell_bytes = round_up(rows * kernel_.cell_bytes, kLineBytes);
  const int64_t word_bytes =
      joined ? 0 : round_up((limit_ + 1) * int64_t{sizeof(uint32_t)}, kLineBytes);
  const int64_t slot_bytes = slotted ? word_bytes : 0;
  memory_ = allocate_memory(cell_bytes + word_bytes + slot_bytes + kernel_.cell_bytes, 1);
  auto* memory = static_cast<std::byte*>(memory_.get());
  cells_ = packed_rows(in_place_ ? fold_.out.data() : memory, fold_.accumulator,
                       itemsize(fold_.accumulator), kernel_.cell_bytes);
  states_ = memory + (joined ? row_bytes_ : cell_bytes);
  state_stride_ = joined ? kernel_.cell_bytes : int64_t{sizeof(CellState)};
  if (slotted) {
    slots_ = reinterpret_cast<uint32_t*>(states_ + word_bytes);
    std::fill_n(slots_, limit_ + 1, 0);
  }
  identity_ = memory + cell_bytes + word_bytes + slot_bytes;
}

CellBatch CellTable::batch(FullCellHandler* handler) const {
  return {.table = cells_.data,
          .states = reinterpret_cast<CellState*>(states_),
          .slots = slots_,
          .width = width_,
          .handler = handler};
}

void CellTable::reset(int64_t first, int64_t last, bool from_start) const {
  const Rows start = from_start ? Rows(fold_.start) : Rows();
  const bool apart = !kernel_.joined;
  if (apart) std::fill(&state(first), &state(last), 0);
  if (in_place_ && out_is_zero_ && start.data == nullptr && kernel_.identity.is_zero()) return;
  const int64_t step = ceil_div(kMostBytesAtOnce, kernel_.cell_bytes);
  for (; first < last; first += step) {
    const int64_t n = std::min(step, last - first);
    if (!apart || start.data == nullptr) repeat(identity_, kernel_.cell_bytes, cell(first), n);
    if (start.data == nullptr) continue;
    convert_rows(converter(start.dtype, cells_.dtype), starting_at(start, 0, first),
                 starting_at(cells_, 0, first), n, width_);
  }
}

void CellTable::open(uint32_t key) {
  if (slots_ != nullptr) slots_[key] = slots_used_++;
  memcpy(cell(key), identity_, row_bytes_);
  state(key) = 0;
}

void CellTable::close_block(uint32_t key, KeyedRows& log) const {
  if (key < limit_) log.push(key, cell(key), row_bytes_);
  memcpy(cell(key), identity_, row_bytes_);
  // Past 2^31 values the count wraps, but it must still tell that the key has blocks.
  state(key) = std::max(state(key) + kOneBlock - kBlockIsFull, kOneBlock);
}

void CellTable::log_last_blocks(int64_t first, int64_t last, KeyedRows& log) const {
  for (int64_t key = first; key < last; ++key) {
    if (state(key) >= kOneBlock) log.push(static_cast<uint32_t>(key), cell(key), row_bytes_);
  }
}

int CellTable::workers() const {
  return workers_for(limit_ * cells_.row_stride, tuning::kRowBytesPerWorker);
}

void CellTable::reset_all() const {
  parallel_ranges(workers(), limit_, [&](int, int64_t first, int64_t last) { reset(first, last); });
}

void CellTable::finish(const KeyedRows& log) const {
  fold_blocks(log);
  parallel_ranges(workers(), limit_, [&](int, int64_t first, int64_t last) { store(first, last); });
}

void CellTable::fold_blocks(const KeyedRows& log) const {
  if (log.keys.empty()) return;
  const int64_t blocks = std::ssize(log.keys);
  const auto rows = [&](auto* data, int64_t length, int64_t stride) {
    return Tensor::borrow(data, {1, length, width_}, cells_.dtype,
                          {.strides = Strides{0, stride, cells_.item_bytes}});
  };
  const Ids keys = {Tensor::borrow(log.keys.data(), {blocks}, DType::UInt32), {.limit = limit_}};
  fold_grouped({.combine = fold_.combine,
                .accumulator = fold_.accumulator,
                .values = rows(log.rows.data(), blocks, row_bytes_),
                .out = rows(cells_.data, limit_, cells_.row_stride)},
               group(keys, GroupLayout::Any), /*skips_absent=*/true);
}

void CellTable::store(int64_t first, int64_t last) const {
  const Rows out(fold_.out);
  const Converter convert = converter(cells_.dtype, out.dtype);
  // An empty cell still holds its start, or the identity, which may be the right result as it is.
  Element unfilled;
  convert(identity_, 0, unfilled.bytes.data(), 0, 1);
  const bool fills =
      !fold_.start.has_storage() &&
      (fold_.correction != 0 || fold_.finish != Finish::None || unfilled.bytes != fold_.fill.bytes);
  const int64_t step = std::min(kKeysAtOnce, ceil_div(kMostBytesAtOnce, kernel_.cell_bytes));
  std::array<int64_t, kKeysAtOnce> numbers;
  const Scratch<std::byte> finished =
      fold_.finish == Finish::None ? Scratch<std::byte>() : Scratch<std::byte>(step * row_bytes_);
  for (; first < last; first += step) {
    const int64_t n = std::min(step, last - first);
    Rows cells = starting_at(cells_, 0, first);
    if (fold_.averages) {
      for (int64_t i = 0; i < n; ++i) numbers[i] = std::max<int64_t>(count_in(state(first + i)), 1);
      divide_rows(cells, numbers.data(), fold_.correction, n, width_);
    }
    if (fold_.finish != Finish::None) {
      const Rows packed =
          packed_rows(finished.data(), cells.dtype, cells.item_bytes, width_ * cells.item_bytes);
      convert_rows(converter(cells.dtype, cells.dtype), std::exchange(cells, packed), packed, n,
                   width_);
      tile_function(fold_.finish, cells.dtype)(cells.data, Rows(fold_.center).at(0, first),
                                               n * width_);
    }
    if (!in_place_) convert_rows(convert, cells, starting_at(out, 0, first), n, width_);
    if (!fills) continue;
    int64_t empties = 0;
    for (int64_t key = first; key < first + n; ++key) {
      numbers[empties] = key;
      empties += state(key) == 0 ? 1 : 0;
    }
    fill_rows(out, numbers.data(), empties, width_, fold_.fill);
  }
}

}  // namespace keyfold::cpu
