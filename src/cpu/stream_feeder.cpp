#include "cpu/stream_feeder.h"

#include <utility>

#include "cpu/prefetch.h"

namespace keyfold::cpu {
namespace {

constexpr int64_t kTileBytes = 16 << 10;
// Sifting and combining take turns in steps this short, so that memory streams on while both run.
constexpr int64_t kSiftStep = 64;
constexpr int64_t kCombineStep = 32;
// Cells are prefetched from sifted keys, which must be well clear of the store buffer by then.
constexpr int64_t kQueueLag = 3 * kCellsAhead;

using ValueBuffer = std::array<std::byte, kTileBytes + kLineBytes>;

Upcoming upcoming(const std::byte* data, int64_t stride, int64_t first, int64_t n) {
  if (stride <= 0 || stride > kLineBytes) return {};
  return {data + first * stride, n * stride};
}

}  // namespace

Feeder::Feeder(const Fold& fold, const Ids& ids, const CellKernel& kernel, const CellTable& table)
    : fold_(fold),
      ids_(ids),
      kernel_(kernel),
      table_(table),
      reader_(ids),
      values_(fold.values),
      value_stride_(fold.values.shape()[2] * itemsize(fold.accumulator)) {}

void Feeder::feed(int64_t begin, int64_t end, std::optional<KeyRange> range) {
  if (range && value_stride_ == kSiftedRowBytes) return feed_sifted(begin, end, *range);
  feed_tiles(begin, end, range);
}

Feeder::ValueTile Feeder::value_tile(int64_t first, int64_t end, std::byte* buffer) const {
  // A padded cell reads into the next row, so the last rows of all are copied too.
  if (values_.dtype == fold_.accumulator && values_.has_packed_columns() &&
      values_.row_stride == value_stride_ && first + kKeyTile < fold_.values.shape()[1]) {
    return {values_.at(0, first), std::min(kKeyTile, end - first)};
  }
  const int64_t n = std::min({kKeyTile, kTileBytes / value_stride_, end - first});
  convert_rows(converter(values_.dtype, fold_.accumulator), starting_at(values_, 0, first),
               packed_rows(buffer, fold_.accumulator, itemsize(fold_.accumulator), value_stride_),
               n, fold_.values.shape()[2]);
  memset(buffer + n * value_stride_, 0, kLineBytes);
  return {buffer, n};
}

CellBatch Feeder::batch_of(const uint32_t* keys, const void* values, int64_t count) {
  return {table_.cell(0),
          kernel_.cell_bytes,
          keys,
          nullptr,
          static_cast<const std::byte*>(values),
          value_stride_,
          count,
          this};
}

void Feeder::feed_tiles(int64_t begin, int64_t end, std::optional<KeyRange> range) {
  std::array<uint32_t, kKeyTile + kCellsAhead> keys;
  std::array<uint16_t, kKeyTile + kCellsAhead> picks;
  alignas(64) ValueBuffer buffer;
  for (int64_t first = begin, n = 0; first < end; first += n) {
    const ValueTile tile = value_tile(first, end, buffer.data());
    n = tile.size;
    reader_.read(first, n, keys.data());
    CellBatch batch = batch_of(keys.data(), tile.values, n);
    if (range) {
      batch.picks = picks.data();
      batch.count = picker()(keys.data(), n, *range, picks.data());
      std::fill_n(picks.begin() + batch.count, kCellsAhead, batch.count > 0 ? picks[0] : 0);
    } else {
      std::fill_n(keys.begin() + n, kCellsAhead, keys[0]);
    }
    if (first + 2 * n <= end) {
      batch.upcoming = {
          upcoming(ids_.values.data<std::byte>(), ids_.values.strides()[0], first + n, n),
          upcoming(values_.data, values_.row_stride, first + n, n)};
    }
    kernel_.run(batch);
  }
}

void Feeder::feed_sifted(int64_t begin, int64_t end, KeyRange range) {
  const int64_t id_bytes = itemsize(ids_.values.dtype());
  const bool ids_are_keys = ids_.rule.low == 0 && ids_.values.strides()[0] == id_bytes;
  const Sifter sift_ids = ids_are_keys ? sifter(ids_.values.dtype()) : nullptr;
  const Sifter sift_keys = sifter(DType::UInt32);
  const auto limit = static_cast<uint32_t>(table_.limit());
  constexpr int64_t kRoom = 2 * kKeyTile + kQueueLag + kCombineStep + kCellsAhead;
  alignas(64) std::array<uint32_t, kRoom> keys = {};
  alignas(64) std::array<uint32_t, kRoom> values;
  alignas(64) ValueBuffer buffer;
  std::array<uint32_t, kSiftStep> checked;
  CellBatch batch = batch_of(keys.data(), values.data(), 0);
  int64_t head = 0;
  int64_t tail = 0;
  const auto combine = [&](int64_t count) {
    batch.keys = &keys[head];
    batch.values = reinterpret_cast<const std::byte*>(&values[head]);
    batch.count = count;
    kernel_.run(batch);
    head += count;
  };

  for (int64_t first = begin; first < end;) {
    const ValueTile tile = value_tile(first, end, buffer.data());
    for (int64_t done = 0; done < tile.size; done += kSiftStep) {
      const int64_t n = std::min(kSiftStep, tile.size - done);
      const std::byte* ids = ids_.values.data<std::byte>();
      const std::byte* given = tile.values + done * kSiftedRowBytes;
      const Sifted to = {&keys[tail], &values[tail]};
      int64_t count = sift_ids != nullptr
                          ? sift_ids(ids + (first + done) * id_bytes, given, n, limit, range, to)
                          : -1;
      if (count < 0) {
        reader_.read(first + done, n, checked.data());
        count = sift_keys(checked.data(), given, n, limit + 1, range, to);
      }
      for (tail += count; tail - head >= kQueueLag + kCombineStep;) combine(kCombineStep);
    }
    first += tile.size;
    if (tail > kKeyTile) {
      std::copy(&keys[head], &keys[tail], keys.begin());
      std::copy(&values[head], &values[tail], values.begin());
      tail -= std::exchange(head, 0);
    }
  }
  std::fill_n(&keys[tail], kCellsAhead, range.low);
  combine(tail - head);
}

void Feeder::skip_open_blocks(const uint32_t* before) {
  to_stash_.assign(table_.limit() + 1, 0);
  for (int64_t key = 0; key < table_.limit(); ++key) {
    if (before[key] == 0) continue;
    table_.set_to_identity(key);
    to_stash_[key] = static_cast<uint8_t>(-before[key] % kBlock);
    if (to_stash_[key] > 0) table_.state(key) = kBlockIsFull;
  }
}

void Feeder::absorb(Feeder& next) {
  const int64_t stashed = std::ssize(next.stash_.keys);
  next.stash_.keys.resize(stashed + kCellsAhead);
  CellBatch replay = batch_of(next.stash_.keys.data(), next.stash_.rows.data(), stashed);
  replay.value_stride = table_.row_bytes();
  kernel_.run(replay);
  for (uint32_t key = 0; key < table_.limit(); ++key) {
    if (next.to_stash_[key] > 0 || next.table_.state(key) == 0) continue;
    if (table_.state(key) != 0) table_.close_block(key, log_);
    memcpy(table_.cell(key), next.table_.cell(key), table_.row_bytes());
    table_.state(key) += next.table_.state(key);
  }
  log_.append(next.log_);
}

bool Feeder::on_full(uint32_t key, const std::byte* value) {
  if (to_stash_.empty() || to_stash_[key] == 0) {
    table_.close_block(key, log_);
    return false;
  }
  stash_.push(key, value, table_.row_bytes());
  if (--to_stash_[key] == 0) table_.state(key) = 0;
  return true;
}

}  // namespace keyfold::cpu
