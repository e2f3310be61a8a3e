// The nest of running loops (core/reductions/prefix.h) of a strip of columns.
#pragma once

#include <cstring>

#include "cpu/prefix/stage.h"
#include "cpu/runtime/memory.h"

namespace keyfold::cpu {

struct ColumnRange {
  int64_t first = 0;
  int64_t width = 0;
};

/// The totals of consecutive units of span_of(level) positions, each laid out as a level is.
struct Totals {
  int level = 0;
  TileRows rows;
};

class Levels {
 public:
  /// For runs of up to `length` positions.
  Levels(const Prefix& prefix, const SweepKernel& kernel, int64_t capacity, int64_t length)
      : kernel_(kernel),
        exclusive_(prefix.exclusive),
        count_(depth_at(length) + 1),
        // The extra pack keeps a column's levels out of each other's cache set.
        stride_((ceil_div(capacity * kernel.size, kPackBytes) + 1) * kPackBytes),
        memory_((kIdentityRow + (count_ + 2) * kernel.planes) * stride_) {
    if (exclusive_) fill(kFirstRow, prefix.first, capacity);
    for (int plane = 0; plane < kernel.planes; ++plane) {
      fill(kIdentityRow + plane, kernel.identity[plane], capacity);
      fill(kIdentityRow + kernel.planes + plane, kernel.identity[plane], capacity);
    }
  }

  int count() const { return count_; }
  /// Level -1 is where level 0 starts in a new run.
  TileRows level(int index, int64_t column) const {
    return {row(kIdentityRow + (index + 2) * kernel_.planes, column), stride_};
  }
  /// The result at the last position so far, which an exclusive scan has yet to write.
  std::byte* delayed(int64_t column) const { return row(kDelayedRow, column); }

  /// From now on, totals that reach `totals.level` are stored there. Level 0 stands for never.
  void divert(const Totals& totals) { diverted_ = totals; }

  /// Makes later runs start from the first row of `initial`.
  void start_from(const Window& initial) const {
    for (int64_t column = 0; column < initial.columns; ++column) {
      copy(initial.data + column * initial.column_stride, level(-1, column).data, 1);
    }
    copy(level(-1, 0).data, row(kFirstRow, 0), initial.columns);
  }

  /// Starts a run; only the first `used` levels may hold anything.
  void restart(int used, int64_t width) const {
    copy(level(-1, 0), level(0, 0), width);
    for (int index = 1; index < used; ++index) clear(index, {0, width});
    if (exclusive_) copy(row(kFirstRow, 0), delayed(0), width);
  }

  /// Takes up a restarted run after its first `units` units.
  void resume(const Totals& totals, int64_t units, int64_t width) const {
    const int64_t span = span_of(totals.level);
    for (int64_t done = 0; done < units;) {
      const TileRows first = totals.rows.from(done * kernel_.planes);
      const int64_t count = std::min(kBlock, units - done);
      done += count;
      Tile tile = as_tile(first);
      if (exclusive_) tile.out = {delayed(0), 0};
      const int depth = depth_at(done - 1);
      kernel_.run({tile, count, width, level(totals.level, 0), depth});
      if (count == kBlock) carry(totals.level, done * span, {0, width});
    }
    // The last position of the first unit lies below the unit's level.
    if (exclusive_ && units == 1) copy(totals.rows.data, delayed(0), width);
  }

  /// Advances level 0 within one block.
  void sweep(const Tile& tile, int64_t rows, int64_t width, int depth,
             const bool* restarts = nullptr) const {
    kernel_.run(
        {tile, rows, width, level(0, 0), depth, exclusive_ ? delayed(0) : nullptr, restarts});
  }

  /// Hands a full level to the one above. The run has passed `done` positions.
  void carry(int index, int64_t done, ColumnRange columns) const {
    add(index + 1, level(index, columns.first), done, columns);
    clear(index, columns);
  }

  /// Gives a level the total of the unit that ends after `done` positions of the run.
  void add(int index, TileRows total, int64_t done, ColumnRange columns) const {
    if (index == diverted_.level) {
      TileRows stored = diverted_.rows.from((done / span_of(index) - 1) * kernel_.planes);
      stored.data += columns.first * kernel_.size;
      return copy(total, stored, columns.width);
    }
    kernel_.run({as_tile(total), 1, columns.width, level(index, columns.first)});
    if ((done & (span_of(index + 1) - 1)) == 0) carry(index, done, columns);
  }

  void clear(int index, ColumnRange columns) const {
    copy({row(kIdentityRow, 0), stride_}, level(index, columns.first), columns.width);
  }

  /// Copies one level's rows.
  void copy(TileRows from, TileRows to, int64_t width) const {
    copy(from.data, to.data, width);
    if (kernel_.planes == 2) copy(from.from(1).data, to.from(1).data, width);
  }

  void copy(const std::byte* from, std::byte* to, int64_t width) const {
    // Lone columns are copied once for each block or run, too often for a call.
    const int64_t bytes = width * kernel_.size;
    if (bytes == 4) {
      memcpy(to, from, 4);
    } else if (bytes == 8) {
      memcpy(to, from, 8);
    } else {
      memcpy(to, from, bytes);
    }
  }

 private:
  static constexpr int64_t kFirstRow = 0;
  static constexpr int64_t kDelayedRow = 1;
  static constexpr int64_t kIdentityRow =
      2;  ///< Laid out as a level, and followed by them, from -1 on.

  std::byte* row(int64_t index, int64_t column) const {
    return memory_.data() + index * stride_ + column * kernel_.size;
  }

  void fill(int64_t index, const Element& value, int64_t width) const {
    copy(value.bytes.data(), row(index, 0), 1);
    for (int64_t done = 1; done < width; done *= 2) {
      copy(row(index, 0), row(index, done), std::min(done, width - done));
    }
  }

  /// Totals as the input of the level above them.
  Tile as_tile(TileRows totals) const {
    const int64_t stride = totals.stride * kernel_.planes;
    return {{totals.data, stride}, {totals.from(kernel_.planes - 1).data, stride}};
  }

  SweepKernel kernel_;
  bool exclusive_;
  int count_;
  int64_t stride_;
  Scratch<std::byte> memory_;
  Totals diverted_;
};

}  // namespace keyfold::cpu
