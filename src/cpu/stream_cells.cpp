#include "cpu/stream_cells.h"

#include "cpu/prefetch.h"

namespace keyfold::cpu {
namespace {

constexpr int64_t kVectorBytes = 16;
constexpr int64_t kWidestFixedBytes = 32;
constexpr int64_t kWideBytesAhead = 2048;
constexpr int64_t kUnroll = 8;

template <class T, int kLanes>
struct Cell {
  std::array<T, kLanes> sums;
  CellState state;
};

/// Combines kBytes of lanes. Every processor has 16-byte vectors, and the table's loads and stores
/// leave little for wider ones to gain.
template <class R, int kBytes>
KEYFOLD_PORTABLE void combine_lanes(std::byte* lanes, const std::byte* row) {
  using Vector [[gnu::vector_size(kBytes)]] = typename R::Value;
  Vector a;
  Vector b;
  memcpy(&a, lanes, kBytes);
  memcpy(&b, row, kBytes);
  if constexpr (R::kKind == Combine::Sum) {
    a += b;
  } else {
    // As `minimum` and `maximum` do it.
    using Bits = decltype(a < b);
    if (R::kKind == Combine::Max) a = -a, b = -b;
    a = reinterpret_cast<Vector>(reinterpret_cast<Bits>(a < b ? a : b) |
                                 reinterpret_cast<Bits>(b < a ? b : a));
    if (R::kKind == Combine::Max) a = -a;
  }
  memcpy(lanes, &a, kBytes);
}

/// Returns false, with the cell unchanged, if its block is full.
template <class R, class T, int kLanes>
KEYFOLD_PORTABLE bool try_combine(Cell<T, kLanes>& cell, const std::byte* row) {
  if constexpr (std::is_same_v<R, Reduction<Combine::Sum, float>> && kLanes == 1) {
    // The sum and its state share a register, which halves the loads and stores.
    using Whole [[gnu::vector_size(16)]] = uint64_t;
    using Words [[gnu::vector_size(16)]] = uint32_t;
    using Floats [[gnu::vector_size(16)]] = float;
    auto both = reinterpret_cast<Floats>(Whole{bit_cast<uint64_t>(cell), 0});
    both[0] += *reinterpret_cast<const float*>(row);
    const auto next = reinterpret_cast<Whole>(reinterpret_cast<Words>(both) + Words{0, 1, 0, 0})[0];
    if (__builtin_expect((cell.state & kBlockIsFull) != 0, 0)) return false;
    memcpy(&cell, &next, sizeof(cell));
  } else {
    if (__builtin_expect((cell.state & kBlockIsFull) != 0, 0)) return false;
    ++cell.state;
    if constexpr (kLanes == 1) {
      cell.sums[0] = R::apply(cell.sums[0], *reinterpret_cast<const T*>(row));
    } else {
      constexpr int kBytes = std::min<int>(kVectorBytes, sizeof(cell.sums));
#pragma GCC unroll 2
      for (int offset = 0; offset < int{sizeof(cell.sums)}; offset += kBytes) {
        combine_lanes<R, kBytes>(reinterpret_cast<std::byte*>(&cell) + offset, row + offset);
      }
    }
  }
  return true;
}

template <class R, int kLanes, bool kPicked, bool kLargeTable>
void consume(const CellBatch& batch) {
  using T = typename R::Value;
  auto* const table = reinterpret_cast<Cell<T, kLanes>*>(batch.table);
  const uint32_t* const keys = batch.keys;
  const uint16_t* const picks = batch.picks;
  const std::byte* const values = batch.values;
  const int64_t stride = kLanes == 1 ? int64_t{sizeof(T)} : batch.value_stride;
  const auto take = [&](int64_t i) __attribute__((always_inline)) {
    if constexpr (kLargeTable) {
      const auto* ahead = table + keys[kPicked ? picks[i + kCellsAhead] : i + kCellsAhead];
      prefetch(ahead);
      if (sizeof(*ahead) > 16) prefetch(&ahead->state);
    }
    const int64_t index = kPicked ? picks[i] : i;
    Cell<T, kLanes>& cell = table[keys[index]];
    const std::byte* value = values + index * stride;
    if (__builtin_expect(!try_combine<R>(cell, value), 0) &&
        !batch.handler->on_full(keys[index], value)) {
      try_combine<R>(cell, value);
    }
  };

  const int64_t count = batch.count;
  const int64_t rounds = count / kUnroll;
  const std::array<Upcoming, 2> upcoming = batch.upcoming;
  std::array<int64_t, 2> lines = {};
  for (size_t each = 0; each < 2 && rounds > 0 && upcoming[0].bytes + upcoming[1].bytes > 0;
       ++each) {
    lines[each] = ceil_div(upcoming[each].bytes, rounds);
  }
  for (int64_t round = 0; round < rounds; ++round) {
    for (size_t each = 0; each < 2; ++each) {
      for (int64_t offset = 0; offset < lines[each]; offset += kLineBytes) {
        prefetch(upcoming[each].data, round * lines[each] + offset);
      }
    }
#pragma GCC unroll 8
    for (int64_t lane = 0; lane < kUnroll; ++lane) take(round * kUnroll + lane);
  }
  for (int64_t i = rounds * kUnroll; i < count; ++i) take(i);
}

/// For cells of any whole number of vectors.
template <class R>
void consume_wide(const CellBatch& given) {
  const CellBatch batch = given;
  const int64_t row_bytes = batch.cell_bytes - kVectorBytes;
  const int64_t ahead = std::clamp<int64_t>(kWideBytesAhead / row_bytes, 2, kCellsAhead);
  for (int64_t i = 0; i < batch.count; ++i) {
    const int64_t index = batch.picks != nullptr ? batch.picks[i] : i;
    const int64_t next = batch.picks != nullptr ? batch.picks[i + ahead] : i + ahead;
    for (int64_t line = 0; line < batch.cell_bytes; line += kLineBytes) {
      prefetch(batch.values, next * batch.value_stride + line);
      prefetch(batch.table, batch.keys[next] * batch.cell_bytes + line);
    }
    const uint32_t key = batch.keys[index];
    const std::byte* row = batch.values + index * batch.value_stride;
    std::byte* cell = batch.table + key * batch.cell_bytes;
    auto& state = *reinterpret_cast<CellState*>(cell + row_bytes);
    if (__builtin_expect((state & kBlockIsFull) != 0, 0) && batch.handler->on_full(key, row))
      continue;
    ++state;
#pragma GCC unroll 4
    for (int64_t offset = 0; offset < row_bytes; offset += kVectorBytes) {
      combine_lanes<R, kVectorBytes>(cell + offset, row + offset);
    }
  }
}

template <class R, int kLanes = 1>
CellKernel kernel_for(int64_t width, bool picked, bool large_table) {
  using T = typename R::Value;
  // Wider rows are worth their code for the common reductions of floats only.
  constexpr bool kCommon = std::is_floating_point_v<T> && R::kKind != Combine::Prod;
  if (width > kLanes) {
    if constexpr (!kCommon) {
      return {};
    } else if constexpr (2 * kLanes * sizeof(T) <= kWidestFixedBytes) {
      return kernel_for<R, 2 * kLanes>(width, picked, large_table);
    } else {
      const int64_t row_bytes = ceil_div(width * int64_t{sizeof(T)}, kVectorBytes) * kVectorBytes;
      return {consume_wide<R>, row_bytes / int64_t{sizeof(T)}, row_bytes + kVectorBytes,
              Element::of(R::identity())};
    }
  }
  constexpr bool kMayPick = kLanes * sizeof(T) > kSiftedRowBytes;
  auto run = picked ? consume<R, kLanes, kMayPick, true> : consume<R, kLanes, false, true>;
  if constexpr (kLanes == 1 && R::kKind == Combine::Sum) {
    if (!large_table) run = picked ? consume<R, 1, kMayPick, false> : consume<R, 1, false, false>;
  }
  return {run, kLanes, sizeof(Cell<T, kLanes>), Element::of(R::identity())};
}

}  // namespace

CellKernel cell_kernel(Combine combine, DType accumulator, int64_t width, bool picked,
                       bool large_table) {
  return visit_reduction(combine, accumulator,
                         [&]<class R>() { return kernel_for<R>(width, picked, large_table); });
}

}  // namespace keyfold::cpu
