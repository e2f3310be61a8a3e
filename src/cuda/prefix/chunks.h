// Moves the next few positions of a warp's 32 lanes between memory and a tile in shared memory.
// Each lane then loops over its own row of the tile, and the warp's accesses coalesce whether its
// lanes or their positions are neighbours in memory.
#pragma once

#include "cuda/rows/access.h"
#include "cuda/runtime/launch.h"

namespace keyfold::cuda {

inline constexpr int kChunk = kWarpLanes;
/// The spare cell puts the rows in different banks.
inline constexpr int kTilePitch = kChunk + 1;

struct alignas(16) Chunk {
  std::byte* data;
  int count;
};

/// Shared memory holds one Chunk for each lane, and then the tiles.
inline constexpr int kFirstTile = kWarpLanes * sizeof(Chunk);

struct Operand {
  std::byte* data = nullptr;  ///< Null if it is absent.
  int64_t step = 0;           ///< From one position to the next.
  DType dtype = DType::Float32;
  int size = 0;
  int tile = 0;             ///< Its place in shared memory.
  bool transposed = false;  ///< The whole warp moves one lane's chunk at a time.

  __device__ std::byte* cell(int position) const {
    return dynamic_shared<std::byte>() + tile + (warp_lane() * kTilePitch + position) * size;
  }
};

/// Calls f(word in memory or null past the end, its cell) for this thread's `turn`.
template <class Word, class F>
__device__ __forceinline__ void visit_turn(const Operand& operand, int turn, F f) {
  const int row = operand.transposed ? turn : warp_lane();
  const int position = operand.transposed ? warp_lane() : turn;
  const Chunk chunk = dynamic_shared<Chunk>()[row];
  Word* tile = reinterpret_cast<Word*>(dynamic_shared<std::byte>() + operand.tile);
  f(position < chunk.count ? reinterpret_cast<Word*>(chunk.data + position * operand.step)
                           : nullptr,
    tile[row * kTilePitch + position]);
}

template <class Word>
__device__ void load_words(const Operand& operand) {
  // A batch's loads all start before the first is needed. More would cost too many registers.
  constexpr int kBatch = sizeof(Word) == 4 ? 16 : (sizeof(Word) == 16 ? 2 : 8);
#pragma unroll 1
  for (int first = 0; first < kChunk; first += kBatch) {
    Word words[kBatch] = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      visit_turn<Word>(operand, first + i, [&](const Word* stored, Word&) {
        if (stored != nullptr) words[i] = *stored;
      });
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      visit_turn<Word>(operand, first + i, [&](const Word*, Word& cell) { cell = words[i]; });
    }
  }
}

template <class Word, bool kLoads>
__device__ void move_words(const Operand operand) {
  if constexpr (kLoads) {
    load_words<Word>(operand);
  } else {
#pragma unroll 2
    for (int turn = 0; turn < kChunk; ++turn) {
      visit_turn<Word>(operand, turn, [](Word* stored, const Word& cell) {
        if (stored != nullptr) *stored = cell;
      });
    }
  }
}

/// Moves `count` positions from `offset` bytes into the operand. All lanes must call.
template <bool kLoads>
__device__ __noinline__ void move_chunk(const Operand& operand, int64_t offset, int count) {
  dynamic_shared<Chunk>()[warp_lane()] = {operand.data + offset, count};
  __syncwarp();
  switch (operand.size) {
    case 1: move_words<uint8_t, kLoads>(operand); break;
    case 2: move_words<uint16_t, kLoads>(operand); break;
    case 4: move_words<uint32_t, kLoads>(operand); break;
    case 8: move_words<uint64_t, kLoads>(operand); break;
    default: move_words<uint4, kLoads>(operand);
  }
  __syncwarp();
}

}  // namespace keyfold::cuda
