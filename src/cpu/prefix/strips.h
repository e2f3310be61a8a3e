// How the columns of a Prefix are cut into strips, which advance together a tile at a time.
#pragma once

#include "cpu/prefix/stage.h"

namespace keyfold::cpu {

/// With fewer blocks than this, lanes that are blocks do not pay for their transposes.
inline constexpr int64_t kFewestBlocks = 4;

/// One strip of each operand, from position 0. An absent operand's window is all zeros.
struct Strip {
  Window x;
  Window decay;
  Window out;
  Window initial;

  int64_t width() const { return x.columns; }
};

class Strips {
 public:
  Strips(const Prefix& prefix, int workers);

  int64_t count() const { return count_; }
  Strip operator[](int64_t index) const;

  int64_t length() const { return length_; }
  /// Of the widest strip.
  int64_t width() const { return width_; }
  int64_t tile_rows() const { return tile_rows_; }
  /// The columns in a pack.
  int64_t lanes() const { return lanes_; }
  /// Whether strips are too narrow to fill the lanes, and long enough for their blocks to do so.
  bool by_blocks() const { return width_ < lanes_ && length_ > kFewestBlocks * kBlock; }

 private:
  int choose_column_axis() const;
  int64_t choose_width(int workers) const;
  int64_t choose_tile_rows() const;

  const Prefix& prefix_;
  int64_t length_;
  int64_t lanes_;
  int column_axis_;
  int64_t width_;
  int64_t tile_rows_;
  Shape grid_;  ///< The independent axes, with strips in place of columns.
  int64_t count_;
};

}  // namespace keyfold::cpu
