// Putting the identity where a tile of a prefix has NaNs.
#pragma once

#include "cpu/prefix/sweep.h"
#include "cpu/runtime/memory.h"

namespace keyfold::cpu {

class GapFiller {
 public:
  /// For tiles of up to `bytes` bytes.
  GapFiller(DType accumulator, const SweepKernel& kernel, int64_t bytes);

  /// Points the tile's inputs at copies without NaNs, whose rows are `row_bytes` apart.
  void fill(Tile& tile, int64_t rows, int64_t columns, int64_t row_bytes) const;

 private:
  DType accumulator_;
  SweepKernel kernel_;
  int64_t bytes_;
  Scratch<std::byte> memory_;  ///< Zeroed, since a sweep may run over lanes that hold no column.
};

}  // namespace keyfold::cpu
