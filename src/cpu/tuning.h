// The numbers that decide which algorithm the CPU runs, and on how many workers. None changes a
// bit of any result. They were fitted on two cores. Sizes of tiles and prefetch distances belong to
// one loop each, and stand beside it.
#pragma once

#include <cstdint>

namespace keyfold::cpu::tuning {

// Grains: the least work for which a worker is worth waking.

inline constexpr int64_t kIdsPerWorker = 16 << 10;  ///< In a simple pass over ids.
inline constexpr int64_t kRowBytesPerWorker = 128 << 10;
inline constexpr int64_t kRowOverheadBytes = 16;  ///< What finding a row costs, in bytes moved.
inline constexpr int64_t kTableUpdatesPerWorker = 32 << 10;
inline constexpr int64_t kBytesPerTableUpdate = 16;  ///< A wider row counts as several updates.
inline constexpr int64_t kAssignmentsPerWorker = 64 << 10;
inline constexpr int64_t kCopiedBytesPerWorker = 256 << 10;
inline constexpr int64_t kProductsPerWorker = 32 << 10;
inline constexpr int64_t kPrefixElementsPerWorker = 32 << 10;
/// A scan by key runs on one thread with a table, which is then about the size of its values.
inline constexpr int64_t kPositionsPerNest = 4;
/// Sorting into runs takes about this many times the processor time of that one pass.
inline constexpr int kMostWorkersThatOnePassBeats = 6;
inline constexpr int64_t kScanElementsPerWorker = 128 << 10;

/// A region with so many of OpenMP's threads for each worker lets them sleep; see crew.h.
inline constexpr int kLeastThreadsPerCrewWorker = 4;

// More tasks balance better; fewer keep two workers from faulting in the same huge page.

inline constexpr int64_t kGroupTasksPerWorker = 8;
inline constexpr int64_t kGroupBytesPerTask = 1 << 20;
inline constexpr int64_t kWindowTasksPerWorker = 4;

// The sample. One key of it costs as much as folding tens of values.

inline constexpr int64_t kFewestIdsToSample = 16 << 10;  ///< On one worker.
inline constexpr int64_t kIdsPerSampledKey = 128;
inline constexpr int64_t kUsualSample = 512;
inline constexpr int64_t kSampledKeysPerWorker = 32;
/// A key is dominant if it has this many times a worker's fair share of the ids.
inline constexpr double kDominantShares = 1.5;
/// A key is hot if so many like it make a worker's fair share, and the sample met it this often.
inline constexpr int64_t kHotKeysPerShare = 4;
inline constexpr int64_t kLeastHotSamples = 4;
/// Ids are skewed if this part of the sample repeats another of its keys.
inline constexpr double kSkewedPart = 0.25;

// Tables against groups.

/// Wider rows fill their cache lines, so gathering them by group wastes little.
inline constexpr int64_t kWidestTableRowBytes = 512;
/// Up to this size, a table wins even where it misses the caches.
inline constexpr int64_t kNarrowRowBytes = 64;
/// Rows, weights and terms take a table passes of their own, which groups make for less.
inline constexpr int64_t kWidestTermRowBytes = 16;
/// With more keys for each id, a dense table or list of groups is mostly empty.
inline constexpr int64_t kMostKeysPerId = 8;
/// The most bytes for each id in a table that only repeats the result.
inline constexpr int64_t kSpareTableBytesPerId = 16;
/// Sorted ids are faster as groups once the average segment is this long.
inline constexpr int64_t kLongRun = 16;

// Sizes relative to the second-level cache.

inline constexpr double kLargeTableInL2 = 0.25;  ///< A larger table's cells are prefetched.
inline constexpr double kWindowInL2 = 0.125;
inline constexpr double kCachedInputInL2 = 2;  ///< A Plan's gather from less is cheap.
/// However large the caches, a worker's cells count as cached only up to this size.
inline constexpr int64_t kMostCachedBytesPerWorker = 2 << 20;
inline constexpr int64_t kIdsPerReusedCell = 8;

// Splitting the input costs work for each key and worker: a merge, or up to a block deferred.

inline constexpr int64_t kIdsPerExtraValue = 8;
inline constexpr int64_t kIdsPerDeferredTerm = 4;  ///< Key ranges must gather their terms' values.
inline constexpr int64_t kIdsPerMergedValueIfDominated = 2;
/// A deferred value costs several that are not. Wide rows group so cheaply that fewer may be.
inline constexpr double kMostDeferredNarrowRows = 0.5;
inline constexpr double kMostDeferredWideRows = 0.2;

/// So many workers may each read all ids, or each have a large table. More of them partition.
inline constexpr int kFewWorkers = 4;

// The partition. A chunk stays in the second-level cache; a round bounds the scratch.

inline constexpr int64_t kChunkBytes = 128 << 10;
inline constexpr int64_t kRoundBytes = 32 << 20;
/// It is so many times the work of shares, which thus win even on a part of the workers.
inline constexpr int kPartitionCost = 3;
inline constexpr int kBucketsPerWorker = 2;
inline constexpr int kLeastBuckets = 32;

// Panels. Copying a row costs a few reads of it, and each panel wakes the workers twice.

inline constexpr int64_t kPanelBytes = 128;
inline constexpr int64_t kNarrowPanelBytes = 64;
inline constexpr int64_t kLeastUsesOfPanelRow = 16;
inline constexpr double kPanelInL3 = 0.5;
inline constexpr int64_t kPanelIdsPerWorker = 8 << 10;

// Renumbering, where a table for all keys would be large and the sample meets few.

inline constexpr int64_t kFewestKeysToRenumber = 64 << 10;
inline constexpr int64_t kMostIdsPerRenumberedKey = 4;
/// The keys that a sample meets only once stand for those that it does not meet.
inline constexpr double kMostUnmetPart = 0.5;
/// The attempt ends at more keys than either of these allows.
inline constexpr int64_t kMostRenumberedKeys = 8 << 10;
inline constexpr int64_t kIdsPerNewKey = 64;

// Along a later axis. Long slices are folded one by one. Short ones take the plain loop, unless
// their segments are long, or else are folded as one, with the outer axis for its columns.

inline constexpr int64_t kFewestIdsInSlice = kFewestIdsToSample;
inline constexpr int64_t kMostPlainIdsPerKey = 64;
inline constexpr int64_t kWidestSwappedRowBytes = 16;
inline constexpr int64_t kLongestSwappedAxis = 64;
/// Terms pass through a tile anyway, and there vectors fold many slices at once.
inline constexpr int64_t kFewestSlicesAsColumns = 8;

// The elementwise loop.

/// Workers that share rows get at least this many columns each, so that they share few lines.
inline constexpr int64_t kElementColumnsPerWorker = 32;
/// Counting takes a byte for each element of data, which is not worth it for far fewer updates.
inline constexpr int64_t kMostDataPerUpdate = 16;

// Ranking by hash. A value that is not in its home slot costs a wrong branch, so tables are sparse.

inline constexpr int64_t kMostHashedKeys = UINT16_MAX;
inline constexpr int64_t kSlotsPerHashedKey = 16;
inline constexpr int64_t kMostHashSlots = 256 << 10;
inline constexpr int64_t kHashedValuesPerWorker = 256 << 10;

// Sorting and counting.

inline constexpr int kSinglePassKeyBits = 16;  ///< Up to here, each key is a bucket of its own.
/// Counters that are each worker's own should be far fewer than the ids, unless workers are few.
inline constexpr int64_t kIdsPerSortCounter = 16;
inline constexpr int64_t kIdsPerHistogramBin = 2;
/// A large histogram has a byte for each bin. All workers' may be as large as int64 ids.
inline constexpr int64_t kMostHistogramBytesPerId = 8;
inline constexpr int64_t kMostBinsToCopy = 1024;

}  // namespace keyfold::cpu::tuning
