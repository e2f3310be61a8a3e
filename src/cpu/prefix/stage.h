// Brings tiles of an operand into the layout and type that a sweep needs, and back.
#pragma once

#include "cpu/prefix/sweep.h"
#include "cpu/rows/convert.h"
#include "cpu/runtime/memory.h"

namespace keyfold::cpu {

/// Part of an operand. Its rows are consecutive positions.
struct Window {
  std::byte* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int64_t rows = 0;
  int64_t columns = 0;
};

class Stage {
 public:
  enum class Direction : uint8_t { Read, Write };

  /// For tiles of up to `bytes` bytes. Zero them if a sweep will run over lanes that no window
  /// fills.
  Stage(DType stored, DType accumulator, Direction direction, int64_t bytes, bool zeroed);

  /// Where a sweep finds the window: in place if it can, else in rows of `row_bytes` here.
  TileRows place(const Window& window, int64_t row_bytes) const;

  /// Places the window, and fetches it.
  TileRows read(Window window, int64_t row_bytes);

  /// Completes a window whose results were put in `tile`, as `place` asked.
  void write(const Window& window, TileRows tile) const {
    if (tile.data != window.data) move(window, tile);
  }

 private:
  void move(Window window, TileRows tile) const;
  void convert_rows(const Window& stored, const Window& wide) const;

  Direction direction_;
  int64_t stored_size_;
  int64_t size_;
  bool same_bits_;
  Converter convert_;
  Transposer transpose_;
  int64_t bytes_;
  Scratch<std::byte> memory_;  ///< The tile, then its transpose if the types differ.
  Window repeated_;            ///< What the tile holds, if that is one row that stands for all.
};

}  // namespace keyfold::cpu
