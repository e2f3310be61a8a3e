#include "cpu/stream_table.h"

#include "cpu/kernels.h"
#include "cpu/tile_math.h"

namespace keyfold::cpu {
namespace {

constexpr int64_t kKeysAtOnce = 512;

}  // namespace

CellTable::CellTable(const Fold& fold, const CellKernel& kernel, int64_t limit)
    : fold_(fold),
      limit_(limit),
      width_(fold.out.shape()[2]),
      row_bytes_(kernel.lanes * itemsize(fold.accumulator)),
      memory_(allocate_memory(limit + 1, kernel.cell_bytes)),
      cells_(packed_rows(memory_.get(), fold.accumulator, itemsize(fold.accumulator),
                         kernel.cell_bytes)) {
  for (int64_t offset = 0; offset < row_bytes_; offset += cells_.item_bytes) {
    memcpy(identity_.data() + offset, kernel.identity.bytes.data(), cells_.item_bytes);
  }
  memcpy(cell(limit), identity_.data(), cells_.row_stride);
}

void CellTable::reset(int64_t first, int64_t last) const {
  const Rows start(fold_.start);
  for (; first < last; first += kKeysAtOnce) {
    const int64_t n = std::min(kKeysAtOnce, last - first);
    const int64_t bytes = n * cells_.row_stride;
    memcpy(cell(first), identity_.data(), cells_.row_stride);
    for (int64_t done = cells_.row_stride; done < bytes; done *= 2) {
      memcpy(cell(first) + done, cell(first), std::min(done, bytes - done));
    }
    if (start.data == nullptr) continue;
    convert_rows(converter(start.dtype, cells_.dtype), starting_at(start, 0, first),
                 starting_at(cells_, 0, first), n, width_);
  }
}

void CellTable::close_block(uint32_t key, KeyedRows& log) const {
  if (key < limit_) log.push(key, cell(key), row_bytes_);
  set_to_identity(key);
  state(key) += kOneBlock - kBlockIsFull;
}

void CellTable::log_last_blocks(int64_t first, int64_t last, KeyedRows& log) const {
  if (log.keys.empty()) return;
  for (int64_t key = first; key < last; ++key) {
    if (state(key) >= kOneBlock) log.push(static_cast<uint32_t>(key), cell(key), row_bytes_);
  }
}

void CellTable::fold_blocks(const KeyedRows& log) const {
  if (log.keys.empty()) return;
  const int64_t blocks = std::ssize(log.keys);
  const auto rows = [&](auto* data, int64_t length, int64_t stride) {
    return Tensor::borrow(data, {1, length, width_}, cells_.dtype,
                          {.strides = Strides{0, stride, cells_.item_bytes}});
  };
  const Ids keys = {Tensor::borrow(log.keys.data(), {blocks}, DType::UInt32), {.limit = limit_}};
  // Calling `out` zero makes the fold leave the cells of all other keys alone.
  fold({.combine = fold_.combine,
        .accumulator = fold_.accumulator,
        .values = rows(log.rows.data(), blocks, row_bytes_),
        .out = rows(cells_.data, limit_, cells_.row_stride),
        .out_is_zero = true},
       group(keys, GroupLayout::Any));
}

void CellTable::store(int64_t first, int64_t last) const {
  const Rows out(fold_.out);
  const Converter convert = converter(cells_.dtype, out.dtype);
  // An empty cell still holds its start, or the identity, which may be the right result as it is.
  Element unfilled;
  convert(identity_.data(), 0, unfilled.bytes.data(), 0, 1);
  const bool fills = !fold_.start.has_storage() &&
                     (fold_.finish != Finish::None || unfilled.bytes != fold_.fill.bytes);
  const Converter move = converter(out.dtype, out.dtype);
  std::array<int64_t, kKeysAtOnce> numbers;
  for (; first < last; first += kKeysAtOnce) {
    const int64_t n = std::min(kKeysAtOnce, last - first);
    const Rows cells = starting_at(cells_, 0, first);
    if (fold_.finish == Finish::Divide) {
      for (int64_t i = 0; i < n; ++i) numbers[i] = count_in(state(first + i));
      divide_rows(cells, numbers.data(), fold_.correction, n, width_);
    }
    convert_rows(convert, cells, starting_at(out, 0, first), n, width_);
    if (!fills) continue;
    int64_t empties = 0;
    for (int64_t key = first; key < first + n; ++key) {
      numbers[empties] = key;
      empties += state(key) == 0 ? 1 : 0;
    }
    for (int64_t i = 0; i < empties; ++i) {
      move(fold_.fill.bytes.data(), 0, out.at(0, numbers[i]), out.column_stride, width_);
    }
  }
}

}  // namespace keyfold::cpu
