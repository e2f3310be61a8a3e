#include "cpu/fold/table_feeder.h"

#include "cpu/runtime/prefetch.h"

namespace keyfold::cpu {
namespace {

constexpr uint16_t kOpened = 0xffff;
/// Deferring from within the kernel costs a call and a wrong branch: a pass over so many keys.
constexpr int64_t kValuesPerRareDeferral = 12;

void aim(Upcoming& upcoming, const std::byte* data, int64_t stride, int64_t first, int64_t n) {
  if (stride > 0 && stride <= kLineBytes) upcoming = {data + first * stride, n * stride};
}

}  // namespace

/// A worker's buffers, which stay in its nearest caches.
struct alignas(kLineBytes) Feeder::Tile {
  std::array<uint32_t, kKeyTile + kCellsAhead> keys;
  std::array<uint32_t, kKeyTile + kCellsAhead> words;
  TermTile values;

  Filtered filtered() { return {keys.data(), words.data()}; }
  void end_at(int64_t count) {
    std::fill_n(&keys[count], kCellsAhead, count > 0 ? keys[0] : 0);
    std::fill_n(&words[count], kCellsAhead, count > 0 ? words[0] : 0);
  }
};

Feeder::Feeder(const TableFold& job, CellTable& table)
    : fold_(job.fold),
      ids_(job.ids),
      kernel_(job.kernel),
      run_moments_(moment_kernel(job.fold, job.kernel.large_table)),
      table_(table),
      reader_(job.ids),
      terms_(job.fold, job.kernel.lanes, job.bypasses_l3),
      values_(job.fold.values),
      length_(job.ids.values.size()),
      bypasses_l3_(job.bypasses_l3) {}

CellBatch Feeder::batch_before(int64_t first, int64_t n) {
  CellBatch batch = table_.batch(this);
  batch.centers = fold_.center.data<std::byte>();
  // Fetching nothing still needs an address: one that is not mapped is slow.
  batch.upcoming_ids = batch.upcoming_values = {reinterpret_cast<const std::byte*>(this), 0};
  if (first + n > length_) return batch;
  batch.bypasses_l3 = bypasses_l3_;
  aim(batch.upcoming_ids, ids_.values.data<std::byte>(), ids_.values.strides()[0], first, n);
  if (fold_.rows.has_storage()) return batch;
  aim(batch.upcoming_values, values_.data, values_.row_stride, first, n);
  return batch;
}

int64_t Feeder::defer_from(int64_t n, Tile& tile) {
  const auto dropped = static_cast<uint32_t>(table_.limit());
  uint16_t* const to_defer = to_defer_.data();
  std::array<uint32_t, kKeyTile> keys;
  int64_t count = 0;
#pragma GCC unroll 4
  for (int64_t i = 0; i < n; ++i) {
    const uint32_t key = tile.keys[i];
    const uint16_t left = to_defer[key];
    const uint32_t defers = static_cast<uint16_t>(left - 1) < kBlock ? 1 : 0;
    to_defer[key] = static_cast<uint16_t>(left - defers);
    keys[count] = key;
    tile.words[count] = static_cast<uint32_t>(tile_position_ + i);
    tile.keys[i] = key ^ ((key ^ dropped) & -defers);
    count += defers;
  }
  deferred_.keys.insert(deferred_.keys.end(), keys.begin(), keys.begin() + count);
  deferred_.rows.insert(deferred_.rows.end(), tile.words.begin(), tile.words.begin() + count);
  return count;
}

void Feeder::feed(int64_t begin, int64_t end) {
  Tile tile;
  const int64_t step = terms_.most_read();
  bool defers_many = !to_defer_.empty() && table_.takes_dropped_values();
  for (int64_t first = begin; first < end; first += step) {
    const int64_t n = std::min(step, end - first);
    tile_position_ = first;
    reader_.read(first, n, tile.keys.data());
    if (defers_many) defers_many = defer_from(n, tile) * kValuesPerRareDeferral > n;
    std::fill_n(&tile.keys[n], kCellsAhead, tile.keys[0]);
    CellBatch batch = batch_before(first + n, n);
    batch.keys = tile.keys.data();
    batch.count = n;
    if (run_moments_ != nullptr) {
      batch.values = values_.at(0, first);
      run_moments_(batch);
    } else {
      batch.values = terms_.read(first, n, tile.keys.data(), tile.values);
      kernel_.run(batch);
    }
  }
}

void Feeder::feed(KeyRange range) {
  const int64_t id_bytes = itemsize(ids_.values.dtype());
  const bool ids_are_keys = ids_.rule.low == 0 && ids_.values.strides()[0] == id_bytes;
  const KeyFilter filter_ids = ids_are_keys ? key_filter(ids_.values.dtype()) : nullptr;
  const KeyFilter filter_keys = key_filter(DType::UInt32);
  const auto limit = static_cast<uint32_t>(table_.limit());
  const bool filters_values = terms_.row_bytes() == kFilteredRowBytes &&
                              !fold_.rows.has_storage() && fold_.term == Term::Value;
  Tile tile;
  std::array<uint32_t, kKeyTile> checked;
  for (int64_t first = 0; first < length_; first += kKeyTile) {
    const int64_t n = std::min(kKeyTile, length_ - first);
    Unfiltered from = {ids_.values.data<std::byte>() + first * ids_.values.strides()[0],
                       filters_values ? terms_.read(first, n, nullptr, tile.values) : nullptr, n};
    CellBatch batch = batch_before(first + n, n);
    batch.count = filter_ids != nullptr ? filter_ids(from, limit, range, tile.filtered()) : -1;
    if (batch.count < 0) {
      reader_.read(first, n, checked.data());
      from.ids = checked.data();
      batch.count = filter_keys(from, limit + 1, range, tile.filtered());
    }
    if (filters_values) {
      tile.end_at(batch.count);
      batch.keys = tile.keys.data();
      batch.values = reinterpret_cast<const std::byte*>(tile.words.data());
      kernel_.run(batch);
    } else {
      run_positions(first, batch, tile);
    }
  }
}

void Feeder::feed(const Partition& round, int bucket) {
  Tile tile;
  const int64_t row_bytes = terms_.row_bytes();
  CellBatch batch = batch_before(0, 0);
  batch.keys = tile.keys.data();
  batch.values = tile.values.terms.data();
  const auto flush = [&] {
    std::fill_n(&tile.keys[batch.count], kCellsAhead, tile.keys[0]);
    memset(&tile.values.terms[batch.count * row_bytes], 0, kLineBytes);
    kernel_.run(batch);
    batch.count = 0;
  };
  // Pieces are short, and a kernel would fetch the cells of the next bucket past the end of each.
  round.for_each_piece(bucket, [&](Partition::Piece piece) {
    while (piece.size > 0) {
      const int64_t n = std::min(piece.size, terms_.most_copied() - batch.count);
      std::copy_n(piece.keys, n, &tile.keys[batch.count]);
      memcpy(&tile.values.terms[batch.count * row_bytes], piece.items, n * row_bytes);
      piece = {piece.keys + n, piece.items + n * row_bytes, piece.size - n};
      if ((batch.count += n) == terms_.most_copied()) flush();
    }
  });
  if (batch.count > 0) flush();
}

template <class Pick>
void Feeder::run_copied(CellBatch batch, Tile& tile, Pick pick) {
  const int64_t count = batch.count;
  tile.end_at(count);
  for (int64_t first = 0; first < count; first += batch.count) {
    batch.count = std::min(terms_.most_copied(), count - first);
    batch.keys = &tile.keys[first];
    batch.values = pick(&tile.words[first], batch.count, batch.keys);
    kernel_.run(batch);
  }
}

void Feeder::run_positions(int64_t first, CellBatch batch, Tile& tile) {
  if (run_moments_ != nullptr) {
    tile.end_at(batch.count);
    batch.keys = tile.keys.data();
    batch.values = tile.values.values.data();
    gather_scalars(
        starting_at(values_, 0, first), [&](int64_t i) { return int64_t{tile.words[i]}; },
        batch.count, tile.values.values.data());
    return run_moments_(batch);
  }
  if (takes_plain_values(fold_)) {
    return run_rows(starting_at(values_, 0, first), length_ - first, batch, tile);
  }
  run_copied(batch, tile, [&](const uint32_t* picks, int64_t n, const uint32_t* keys) {
    return terms_.pick(first, picks, n, keys, tile.values);
  });
}

void Feeder::run_rows(const Rows& source, int64_t length, CellBatch batch, Tile& tile) {
  if (batch.count == 0) return;
  if (terms_.is_packed(source) && kernel_.run_picked != nullptr &&
      (kernel_.lanes == batch.width || tile.words[batch.count - 1] + 1 < length)) {
    tile.end_at(batch.count);
    batch.keys = tile.keys.data();
    batch.picks = tile.words.data();
    batch.values = source.data;
    return kernel_.run_picked(batch);
  }
  run_copied(batch, tile, [&](const uint32_t* picks, int64_t n, const uint32_t*) {
    return terms_.pick_rows(source, picks, n, tile.values);
  });
}

void Feeder::defer_open_blocks(const uint32_t* before, int64_t expected) {
  deferred_.keys.reserve(expected);
  deferred_.rows.reserve(expected);
  to_defer_.assign(table_.limit() + 1, kOpened);
  for (int64_t key = 0; key < table_.limit(); ++key) {
    to_defer_[key] = static_cast<uint16_t>(before[key] == 0 ? kBlock : -before[key] % kBlock);
    table_.state(key) = kBlockIsFull;
  }
}

void Feeder::continue_with(const Feeder& next, KeyRange range) {
  const RowList& list = next.deferred_;
  const KeyFilter filter = key_filter(DType::UInt32);
  Tile tile;
  for (int64_t first = 0; first < std::ssize(list.keys); first += kKeyTile) {
    const int64_t n = std::min(kKeyTile, std::ssize(list.keys) - first);
    CellBatch batch = batch_before(0, 0);
    batch.count = filter({&list.keys[first], &list.rows[first], n},
                         static_cast<uint32_t>(table_.limit()), range, tile.filtered());
    run_positions(0, batch, tile);
  }
  for (const uint32_t key : next.opened_) {
    if (!range.contains(key)) continue;
    table_.close_block(key, log_);
    memcpy(table_.cell(key), next.table_.cell(key), table_.row_bytes());
    table_.state(key) += next.table_.state(key);
  }
  for (int64_t i = 0; i < std::ssize(next.log_.keys); ++i) {
    if (!range.contains(next.log_.keys[i])) continue;
    log_.push(next.log_.keys[i], &next.log_.rows[i * table_.row_bytes()], table_.row_bytes());
  }
}

void Feeder::merge(const CellTable& other, KeyRange range) {
  Tile tile;
  for (uint32_t key = range.low; range.contains(key);) {
    CellBatch batch = batch_before(0, 0);
    for (; range.contains(key) && batch.count < kKeyTile; ++key) {
      tile.keys[batch.count] = tile.words[batch.count] = key;
      batch.count += other.state(key);
    }
    run_rows(other.cells(), other.limit(), batch, tile);
  }
}

bool Feeder::on_full(uint32_t key, int64_t index) {
  if (key == table_.limit() && !table_.takes_dropped_values()) return true;
  if (to_defer_.empty() || to_defer_[key] == kOpened) {
    table_.close_block(key, log_);
  } else if (to_defer_[key] == 0) {
    to_defer_[key] = kOpened;
    opened_.push_back(key);
    table_.open(key);
  } else {
    --to_defer_[key];
    deferred_.keys.push_back(key);
    deferred_.rows.push_back(static_cast<uint32_t>(tile_position_ + index));
    return true;
  }
  return false;
}

}  // namespace keyfold::cpu
