#include "cpu/stream_cells.h"

#include "cpu/prefetch.h"

namespace keyfold::cpu {
namespace {

constexpr int64_t kWidestRowBytes = 64;
constexpr int64_t kUnroll = 8;

template <class T, int kLanes>
struct Cell {
  std::array<T, kLanes> sums;
  CellState state;
};

/// A cell's lanes in 16-byte vectors, which every processor has. Rows are too short for more.
template <class R, int kLanes>
KEYFOLD_PORTABLE void combine_row(std::array<typename R::Value, kLanes>& sums,
                                  const std::byte* row) {
  using T = typename R::Value;
  if constexpr (kLanes == 1) {
    sums[0] = R::apply(sums[0], *reinterpret_cast<const T*>(row));
  } else {
    constexpr int kBytes = std::min<int>(16, kLanes * sizeof(T));
    using Vector [[gnu::vector_size(kBytes)]] = T;
#pragma GCC unroll 4
    for (int offset = 0; offset < int{sizeof(sums)}; offset += kBytes) {
      Vector a;
      Vector b;
      std::byte* lanes = reinterpret_cast<std::byte*>(sums.data()) + offset;
      memcpy(&a, lanes, kBytes);
      memcpy(&b, row + offset, kBytes);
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
  }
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
    combine_row<R, kLanes>(cell.sums, row);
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
  for (size_t each = 0; each < 2 && rounds > 0; ++each) {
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

template <class R, int kLanes = 1>
CellKernel kernel_for(int64_t width, bool picked, bool large_table) {
  using T = typename R::Value;
  // Wider rows are worth their code for the common reductions of floats only.
  constexpr bool kCommon = std::is_floating_point_v<T> && R::kKind != Combine::Prod;
  if (width > kLanes) {
    if constexpr (kCommon && 2 * kLanes * sizeof(T) <= kWidestRowBytes) {
      return kernel_for<R, 2 * kLanes>(width, picked, large_table);
    }
    return {};
  }
  auto run = picked ? consume<R, kLanes, true, true> : consume<R, kLanes, false, true>;
  if constexpr (kLanes == 1 && R::kKind == Combine::Sum) {
    if (!large_table) run = picked ? consume<R, 1, true, false> : consume<R, 1, false, false>;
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
