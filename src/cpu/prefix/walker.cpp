#include "cpu/prefix/walker.h"

namespace keyfold::cpu {
namespace {

template <class Id>
int64_t count_equal(const Id* first, int64_t step, int64_t limit) {
  constexpr int64_t kStretch = 256;
  int64_t count = 1;
  const auto count_to = [&](int64_t end) {
    while (count < end && first[count * step] == *first) ++count;
    return count == end;
  };
  if (!count_to(std::min(limit, kStretch))) return count;
  // Contiguous ids are all equal where they equal themselves shifted by one.
  for (; (step == 1 || step == -1) && count + kStretch <= limit; count += kStretch) {
    const Id* lowest = step == 1 ? first + count - 1 : first - (count + kStretch - 1);
    if (memcmp(lowest, lowest + 1, kStretch * sizeof(Id)) != 0) break;
  }
  count_to(limit);
  return count;
}

/// Calls f(address of the id at `position`, elements to the next). Signs don't affect equality.
template <class F>
auto visit_ids(const Tensor& segments, int64_t position, F f) {
  return visit_integer(segments.dtype(), [&]<class Id>() {
    const int64_t step = segments.strides()[0] / static_cast<int64_t>(sizeof(Id));
    return f(segments.data_as<std::make_unsigned_t<Id>>() + position * step, step);
  });
}

/// Whether each of `count` ids, from a position after 0, differs from the one before it.
void mark_changes(const Tensor& segments, int64_t position, int64_t count, bool* changes) {
  visit_ids(segments, position, [=](const auto* ids, int64_t step) {
    for (int64_t i = 0; i < count; ++i) changes[i] = ids[i * step] != ids[(i - 1) * step];
  });
}

int64_t tile_bytes(DType accumulator, const Strips& strips) {
  const int64_t elements =
      strips.by_blocks() ? kBlock * strips.lanes() : strips.tile_rows() * strips.width();
  return elements * itemsize(accumulator);
}

Stage stage_for(const Tensor& operand, Stage::Direction direction, DType accumulator,
                const Strips& strips) {
  return {operand.dtype(), accumulator, direction, tile_bytes(accumulator, strips),
          /*zeroed=*/strips.by_blocks()};
}

template <class F>
Strip map_windows(const Strip& strip, F f) {
  return {f(strip.x), f(strip.decay), f(strip.out)};
}

Strip rows_of(const Strip& strip, int64_t first, int64_t count) {
  return map_windows(strip, [&](const Window& w) {
    return Window{w.data + first * w.row_stride, w.row_stride, w.column_stride, count, w.columns};
  });
}

/// Consecutive blocks of one column, as columns side by side.
Strip blocks_of(const Strip& strip, int64_t column, int64_t first_row, int64_t count) {
  return map_windows(strip, [&](const Window& w) {
    return Window{w.data + first_row * w.row_stride + column * w.column_stride, w.row_stride,
                  kBlock * w.row_stride, kBlock, count};
  });
}

}  // namespace

int64_t run_length(const Tensor& segments, int64_t position, bool forward, int64_t limit) {
  return visit_ids(segments, position, [=](const auto* ids, int64_t step) {
    return count_equal(ids, forward ? step : -step, limit);
  });
}

Walker::Walker(const Prefix& prefix, const Strips& strips, const SweepKernel& kernel)
    : prefix_(prefix),
      strips_(strips),
      size_(kernel.size),
      levels_(prefix, kernel, strips.width(), strips.length()),
      x_(stage_for(prefix.x, Stage::Direction::Read, prefix.accumulator, strips)),
      out_(stage_for(prefix.out, Stage::Direction::Write, prefix.accumulator, strips)) {
  if (prefix.decay.has_storage()) {
    decay_ = stage_for(prefix.decay, Stage::Direction::Read, prefix.accumulator, strips);
  }
  if (prefix.skips_nan && !prefix.latest) {
    gaps_.emplace(prefix.accumulator, kernel, tile_bytes(prefix.accumulator, strips));
  }
  if (strips.by_blocks()) {
    block_levels_.emplace(prefix, kernel, strips.lanes(), strips.length());
    block_levels_->restart(block_levels_->count(), strips.lanes());
  }
}

void Walker::summarise(const Strip& strip, int64_t run_begin, int64_t begin, int64_t end,
                       const Totals& totals) {
  start(strip, run_begin, begin, end, /*writing=*/false);
  run_begin_ = begin;  // The totals are numbered from here.
  levels_.divert(totals);
  walk();
  levels_.divert({});
}

void Walker::scan(const Strip& strip, int64_t run_begin, int64_t begin, int64_t end,
                  const Totals& earlier) {
  start(strip, run_begin, begin, end, /*writing=*/true);
  levels_.resume(earlier, (begin - run_begin) / span_of(earlier.level), strip.width());
  walk();
}

void Walker::start(const Strip& strip, int64_t run_begin, int64_t begin, int64_t end,
                   bool writing) {
  strip_ = strip;
  writing_ = writing;
  position_ = begin;
  end_ = end;
  run_begin_ = run_begin;
  run_end_ = end_of_run(begin);
  if (prefix_.initial.has_storage()) levels_.start_from(strip.initial);
  levels_.restart(levels_.count(), strip.width());
  if (begin != run_begin) levels_.clear(0, {0, strip.width()});
}

void Walker::walk() {
  while (position_ < end_) {
    if (position_ == run_end_) {
      leave_run();
      run_end_ = end_of_run(position_);
    }
    if (const int64_t blocks = blocks_ahead()) {
      for (int64_t column = 0; column < strip_.width(); ++column) walk_blocks(column, blocks);
      position_ += blocks * kBlock;
    } else {
      walk_tile();
    }
  }
}

int64_t Walker::end_of_run(int64_t position) const {
  if (!writing_ || !prefix_.segments.has_storage()) return end_;
  return position + run_length(prefix_.segments, position, /*forward=*/true, end_ - position);
}

void Walker::leave_run() {
  levels_.restart(depth_at(position_ - run_begin_) + 1, strip_.width());
  run_begin_ = position_;
}

/// How many whole blocks of one depth to take side by side now, or 0.
int64_t Walker::blocks_ahead() const {
  const int64_t done = position_ - run_begin_;
  if (!block_levels_ || done % kBlock != 0) return 0;
  int64_t positions = std::min(run_end_ - position_, strips_.lanes() * kBlock);
  if (writing_) positions = std::min(positions, span_of(depth_at(done) + 1) - done);
  return positions >= kFewestBlocks * kBlock ? positions / kBlock : 0;
}

Tile Walker::open(const Strip& part, int64_t row_bytes) {
  Tile tile = {x_.read(part.x, row_bytes),
               decay_ ? decay_->read(part.decay, row_bytes) : TileRows{}};
  if (writing_) {
    tile.out = out_.place(part.out, row_bytes);
    // One staged tile in place of two leaves room in the first-level cache.
    const bool both_staged = tile.x.data != part.x.data && tile.out.data != part.out.data;
    if (both_staged && tile.x.stride == tile.out.stride) tile.out = tile.x;
  }
  if (gaps_) gaps_->fill(tile, part.x.rows, part.x.columns, row_bytes);
  return tile;
}

void Walker::walk_tile() {
  const int64_t width = strip_.width();
  Strip part = rows_of(strip_, position_, std::min(strips_.tile_rows(), end_ - position_));
  const Tile tile = open(part, width * size_);
  int64_t row = 0;
  do {
    const int64_t done = position_ - run_begin_;
    const int64_t block_rest = kBlock - done % kBlock;
    const int64_t rows = std::min({part.x.rows - row, run_end_ - position_, block_rest});
    levels_.sweep(tile.from(row), rows, width, depth_at(done));
    if (rows == block_rest) levels_.carry(0, done + rows, {0, width});
    row += rows;
    position_ += rows;
    if (position_ == run_end_ && row < part.x.rows) {
      sweep_new_runs(tile.from(row), part.x.rows - row);
      row = part.x.rows;
    }
  } while (row < part.x.rows && blocks_ahead() == 0);
  part.out.rows = row;
  if (writing_) out_.write(part.out, tile.out);
}

/// No run that begins inside a tile can finish a block there, so one sweep serves them all.
void Walker::sweep_new_runs(const Tile& tile, int64_t rows) {
  leave_run();
  bool restarts[kBlock];
  mark_changes(prefix_.segments, position_, rows, restarts);
  levels_.sweep(tile, rows, strip_.width(), 0, restarts);
  int64_t last = rows - 1;
  while (!restarts[last]) --last;
  run_begin_ = position_ + last;
  position_ += rows;
  run_end_ = end_of_run(position_ - 1);
}

/// One sweep finds the blocks' totals, which give each its upper levels; a second one writes.
void Walker::walk_blocks(int64_t column, int64_t blocks) {
  const Levels& lanes = *block_levels_;  // NOLINT(bugprone-unchecked-optional-access)
  const ColumnRange pack = {0, strips_.lanes()};
  const int64_t done = position_ - run_begin_;
  const int depth = writing_ ? depth_at(done) : 0;
  const Strip part = blocks_of(strip_, column, position_, blocks);
  const Tile tile = open(part, kPackBytes);
  const auto start_blocks = [&] {
    lanes.clear(0, pack);
    if (done == 0) lanes.copy(levels_.level(0, column), lanes.level(0, 0), 1);
  };

  start_blocks();
  lanes.sweep({tile.x, tile.decay}, kBlock, pack.width, 0);
  for (int64_t block = 0; block < blocks; ++block) {
    for (int level = 1; level <= depth; ++level) {
      lanes.copy(levels_.level(level, column), lanes.level(level, block), 1);
    }
    levels_.add(1, lanes.level(0, block), done + (block + 1) * kBlock, {column, 1});
  }
  start_blocks();
  if (done == 0) levels_.clear(0, {column, 1});
  if (!writing_) return;

  lanes.sweep(tile, kBlock, pack.width, depth);
  if (prefix_.exclusive) {
    // Each block starts with the last result of the one before it.
    lanes.copy(levels_.delayed(column), tile.out.data, 1);
    lanes.copy(lanes.delayed(0), tile.out.data + size_, blocks - 1);
    lanes.copy(lanes.delayed(blocks - 1), levels_.delayed(column), 1);
  }
  out_.write(part.out, tile.out);
}

}  // namespace keyfold::cpu
