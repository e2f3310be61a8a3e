// Sizes that decide speed and never a result. They are reasoned from the hardware's published
// limits; none has been measured on a GPU.
#pragma once

#include <cstdint>

namespace keyfold::cuda::tuning {

/// Loads that a thread issues before it uses the first. At half occupancy, eight of 8 or 16 bytes
/// put more in flight than memory's latency times its bandwidth.
inline constexpr int kLoadsInFlight = 8;

/// Small blocks, because one long group keeps its whole block resident.
inline constexpr int kFoldThreads = 128;
/// These leave a thread 96 and 128 registers, for its batch of loads. Wide accumulators and the
/// widening of float16 need the latter.
inline constexpr int kResidentFoldBlocks = 5;
inline constexpr int kResidentWideFoldBlocks = 4;

/// Up to these sizes one launch groups the ids. Each of its blocks reads every id, from L2.
inline constexpr int64_t kMostIdsInOneLaunch = 1 << 16;
inline constexpr int64_t kMostKeysInOneLaunch = 12000;  ///< What fits 48 KiB of counters.

/// Rows of accumulators up to this size are folded with atomics, if their order is free. Sorting
/// the ids of wider rows costs less than clearing and reading a table of them.
inline constexpr int64_t kMostBytesForAtomics = 64;

/// After ids were wrongly taken for sorted, this many more calls with that number of keys sort.
inline constexpr int kSortsAfterWrongGuess = 8;

/// With more keys than this for each id, work follows the ids and not the keys.
inline constexpr int64_t kSparseKeysPerId = 4;

/// A Plan waits for the GPU, and keeps only the keys that occur, rather than hold more offsets.
inline constexpr int64_t kMostSparseOffsets = 1 << 28;

/// A block counts at least this many ids, to repay clearing and flushing its counters.
inline constexpr int64_t kLeastIdsPerCount = 1 << 15;

/// Counters that exceed shared memory are split over this many blocks at most. These read the same
/// ids at about the same time, so all but one read from L2.
inline constexpr int64_t kMostCountSlices = 4;

/// Beyond that, each block keeps 2^this counters for the keys that it meets first: the hot ones.
inline constexpr int kHotKeyBits = 11;

}  // namespace keyfold::cuda::tuning
