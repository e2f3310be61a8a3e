// How a fused scan is cut into pieces that fit the cache and occupy the threads. No choice made
// here changes a result.
#pragma once

#include <vector>

#include "cpu/scan/analysis.h"

namespace keyfold::cpu::interpreter {

/// A length, or a position, along each channel.
using PerChannel = std::vector<int64_t>;

struct Tiling {
  PerChannel tile;  ///< The last tile along a channel may be shorter.
  int64_t tiles = 1;
  /// The channel that scratch space has innermost, so that vectors run along it.
  int vector_channel = kNoChannel;
  int64_t block_steps = 1;  ///< How many steps one pass of the schedule takes.
  int64_t round_steps = 1;  ///< How many all tiles take before any goes on.
  int workers = 1;
};

Tiling choose_tiling(const Scan& scan, const Analysis& analysis);

/// A node's shape within a tile.
Shape shape_in_tile(const Shape& shape, const NodeFacts& node, const PerChannel& tile);

/// Whether the node has every channel that is cut, so that no two tiles compute the same elements.
bool is_cut_fully(const NodeFacts& node, const Analysis& analysis, const Tiling& tiling);

}  // namespace keyfold::cpu::interpreter
