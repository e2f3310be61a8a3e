#include "cpu/stream_table.h"

#include "cpu/kernels.h"
#include "cpu/tile_math.h"

namespace keyfold::cpu {
namespace {

constexpr int64_t kKeysAtOnce = 512;

void fill_rows(const Rows& out, const int64_t* keys, int64_t n, int64_t width, Element value) {
  visit_width(out.item_bytes, [&, out]<int64_t kBytes>() {
    for (int64_t column = 0; column < width; ++column) {
      for (int64_t i = 0; i < n; ++i) memcpy(out.at(0, keys[i], column), &value, kBytes);
    }
  });
}

}  // namespace

CellTable::CellTable(const Fold& fold, const CellKernel& kernel, int64_t limit)
    : fold_(fold),
      limit_(limit),
      width_(fold.out.shape()[2]),
      row_bytes_(kernel.lanes * itemsize(fold.accumulator)),
      memory_(allocate_memory(limit + 2, kernel.cell_bytes)),
      cells_(packed_rows(memory_.get(), fold.accumulator, itemsize(fold.accumulator),
                         kernel.cell_bytes)) {
  for (int64_t offset = 0; offset < row_bytes_; offset += cells_.item_bytes) {
    memcpy(identity() + offset, kernel.identity.bytes.data(), cells_.item_bytes);
  }
  state(limit + 1) = 0;
  memcpy(cell(limit), identity(), cells_.row_stride);
}

void CellTable::reset(int64_t first, int64_t last) const {
  const Rows start(fold_.start);
  for (; first < last; first += kKeysAtOnce) {
    const int64_t n = std::min(kKeysAtOnce, last - first);
    const int64_t bytes = n * cells_.row_stride;
    memcpy(cell(first), identity(), cells_.row_stride);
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
  convert(identity(), 0, unfilled.bytes.data(), 0, 1);
  const bool fills =
      !fold_.start.has_storage() && (fold_.correction != 0 || unfilled.bytes != fold_.fill.bytes);
  std::array<int64_t, kKeysAtOnce> numbers;
  for (; first < last; first += kKeysAtOnce) {
    const int64_t n = std::min(kKeysAtOnce, last - first);
    const Rows cells = starting_at(cells_, 0, first);
    if (fold_.finish == Finish::Divide) {
      for (int64_t i = 0; i < n; ++i) numbers[i] = std::max<int64_t>(count_in(state(first + i)), 1);
      divide_rows(cells, numbers.data(), fold_.correction, n, width_);
    }
    convert_rows(convert, cells, starting_at(out, 0, first), n, width_);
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
