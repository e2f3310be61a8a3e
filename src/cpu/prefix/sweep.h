// The vector code of the prefix kernel. Everything above it moves bytes and knows no type.
#pragma once

#include <cstddef>

#include "core/reductions/prefix.h"

namespace keyfold::cpu {

/// Columns advance in packs of this size: a few vectors, whatever the instruction set.
inline constexpr int64_t kPackBytes = 64;

/// Rows of contiguous accumulators.
struct TileRows {
  std::byte* data = nullptr;
  int64_t stride = 0;

  TileRows from(int64_t row) const { return {data + row * stride, stride}; }
};

/// What a sweep reads and writes. Without `out`, only the running loop advances.
struct Tile {
  TileRows x;
  TileRows decay;
  TileRows out;

  Tile from(int64_t row) const { return {x.from(row), decay.from(row), out.from(row)}; }
};

/// Runs one level's loop down the rows of a tile, for each column apart.
struct Sweep {
  Tile tile;
  int64_t rows = 0;
  int64_t width = 0;
  /// The loop's value for each column, after a run's start and before the levels above. A level is
  /// one row, or under a decay two: the offsets, then the scales.
  TileRows levels;
  int depth = 0;  ///< How many of the levels above go into a result.
  /// If set, results are written one row late, and wait here. The row before holds a run's first
  /// result.
  std::byte* delayed = nullptr;
  const bool* restarts = nullptr;  ///< If set, whether a run begins at each row.
};

struct SweepKernel {
  void (*run)(const Sweep& sweep) = nullptr;
  int64_t size = 0;    ///< Of an accumulator.
  int64_t planes = 1;  ///< Rows for each level.
  Element identity[2];
};

SweepKernel sweep_kernel(const Prefix& prefix);

/// Moves element i of each of `count` lines to that line's column in row i of `tile`, or back.
using Transposer = void (*)(TileRows lines, TileRows tile, int64_t count, int64_t length);

Transposer transposer(int64_t size, bool into_tile);

}  // namespace keyfold::cpu
