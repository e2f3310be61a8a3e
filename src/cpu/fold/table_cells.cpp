#include "cpu/fold/table_cells.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/fold/table_cells.cpp"
#include <hwy/foreach_target.h>

#include "cpu/rows/combine-inl.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/prefetch.h"

#define KEYFOLD_INLINED __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace keyfold::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kRound = 8;
constexpr int64_t kRowBytesAhead = 3072;

template <class T, int kLanes>
struct Cell {
  std::array<T, kLanes> sums;
  CellState state;
};

template <class R, int kLanes, class T>
HWY_INLINE void combine_lanes(T* sums, const T* row) {
  if constexpr (std::is_floating_point_v<T>) {
    const hn::CappedTag<T, kLanes> d;
#pragma GCC unroll 4
    for (size_t lane = 0; lane < kLanes; lane += hn::MaxLanes(d)) {
      hn::StoreU(vector_apply<R>(hn::LoadU(d, sums + lane), hn::LoadU(d, row + lane)), d,
                 sums + lane);
    }
  } else {
    *sums = R::apply(*sums, *row);
  }
}

/// Returns false, with the cell unchanged, if its block is full.
template <class R, class T, int kLanes>
HWY_INLINE bool try_combine(Cell<T, kLanes>& cell, const T* row) {
  if constexpr (!R::kOrdered) {
    cell.state = 1;
    combine_lanes<R, kLanes>(cell.sums.data(), row);
  } else if constexpr (std::is_same_v<R, Reduction<Combine::Sum, float>> && kLanes == 1) {
    // The sum and its state share a register, which halves the loads and stores.
    using Whole [[gnu::vector_size(16)]] = uint64_t;
    using Words [[gnu::vector_size(16)]] = uint32_t;
    using Floats [[gnu::vector_size(16)]] = float;
    auto both = reinterpret_cast<Floats>(Whole{bit_cast<uint64_t>(cell), 0});
    both[0] += *row;
    const auto next = reinterpret_cast<Whole>(reinterpret_cast<Words>(both) + Words{0, 1, 0, 0})[0];
    if (HWY_UNLIKELY((cell.state & kBlockIsFull) != 0)) return false;
    memcpy(&cell, &next, sizeof(cell));
  } else {
    if (HWY_UNLIKELY((cell.state & kBlockIsFull) != 0)) return false;
    ++cell.state;
    combine_lanes<R, kLanes>(cell.sums.data(), row);
  }
  return true;
}

/// Prefetches upcoming memory evenly over the rounds of a batch, kLines in each.
template <int kLines>
class Fetcher {
 public:
  Fetcher(const Upcoming& upcoming, int64_t rounds)
      : data_(upcoming.data),
        step_(ceil_div(upcoming.bytes, std::max<int64_t>(rounds * kLines, 1))) {}

  HWY_INLINE void advance(bool bypasses_l3) {
#pragma GCC unroll 4
    for (int line = 0; line < kLines; ++line, offset_ += step_)
      prefetch_once(bypasses_l3, data_, offset_);
  }

 private:
  const std::byte* data_;
  int64_t step_;
  int64_t offset_ = 0;
};

/// Calls try_take(i) for the batch's values from `first` on. Where it finds a full cell, the
/// handler is called, outside the inner loop so that the call costs that loop no registers.
template <int kValueLines, bool kLargeTable, bool kUnrolled = true, class TryTake>
HWY_INLINE void take_all(const CellBatch& batch, int64_t first, TryTake try_take) {
  const int64_t count = batch.count;
  Fetcher<2> ids(batch.upcoming_ids, (count - first) / kRound);
  Fetcher<kValueLines> values(batch.upcoming_values, (count - first) / kRound);
  const auto take_until_full = [&](int64_t i) KEYFOLD_INLINED {
    for (const int64_t last_round = count - kRound; i <= last_round; i += kRound) {
      if constexpr (kUnrolled) {
#pragma GCC unroll 8
        for (int64_t lane = 0; lane < kRound; ++lane) {
          if (HWY_UNLIKELY(!try_take(i + lane))) return i + lane;
        }
      } else {
#pragma GCC unroll 1
        for (int64_t each = i; each < i + kRound; ++each) {
          if (HWY_UNLIKELY(!try_take(each))) return each;
        }
      }
      const bool bypasses_l3 = kLargeTable && batch.bypasses_l3;
      ids.advance(bypasses_l3);
      values.advance(bypasses_l3);
    }
    while (i < count && try_take(i)) ++i;
    return i;
  };
  while ((first = take_until_full(first)) < count) {
    if (batch.handler->on_full(batch.keys[first], first)) ++first;
  }
}

template <class R, int kLanes, bool kPicked, bool kLargeTable>
void consume_joined(const CellBatch& batch) {
  using T = typename R::Value;
  constexpr int kValueLines = ceil_div(2 * kRound * kLanes * int64_t{sizeof(T)}, kLineBytes);
  auto* const table = reinterpret_cast<Cell<T, kLanes>*>(batch.table);
  const uint32_t* const keys = batch.keys;
  const uint32_t* const picks = batch.picks;
  const auto* const values = reinterpret_cast<const T*>(batch.values);
  const int64_t width = kLanes <= 2 ? kLanes : batch.width;
  const auto fetch = [&](int64_t i) KEYFOLD_INLINED {
    if constexpr (kLargeTable) {
      prefetch(table + keys[i]);
      if (sizeof(*table) > 16) prefetch(&table[keys[i]].state);
    }
  };
  const auto take = [&](int64_t i) KEYFOLD_INLINED {
    fetch(i + kCellsAhead);
    return try_combine<R>(table[keys[i]], values + (kPicked ? picks[i] : i) * width);
  };
  for (int64_t i = 0; i < kCellsAhead; ++i) fetch(i);

  int64_t first = 0;
  if constexpr (!R::kOrdered && kLanes == 1 && !kPicked && std::is_floating_point_v<T>) {
    // Once extremes have settled, a branch that is rarely taken is cheaper than an update. The
    // batch's first values show whether they have.
    const auto is_beaten = [&](int64_t i) KEYFOLD_INLINED {
      const T so_far = table[keys[i]].sums[0];
      return R::kKind == Combine::Min ? so_far < values[i] : values[i] < so_far;
    };
    int64_t beaten = 0;
    for (; first < batch.count / kRound; ++first) {
      beaten += is_beaten(first) ? 1 : 0;
      take(first);
    }
    if (8 * beaten > 7 * first) {
      return take_all<kValueLines, kLargeTable>(batch, first, [&](int64_t i) KEYFOLD_INLINED {
        fetch(i + kCellsAhead);
        if (HWY_UNLIKELY(!is_beaten(i))) try_combine<R>(table[keys[i]], values + i);
        return true;
      });
    }
  }
  take_all<kValueLines, kLargeTable>(batch, first, take);
}

#if HWY_TARGET != HWY_SCALAR
/// With two lanes it sums each value and 1, and with one the squared deviations.
template <class T, int kLanes, bool kSkipsNan, bool kLargeTable>
void consume_moments(const CellBatch& batch) {
  auto* const table = reinterpret_cast<Cell<T, kLanes>*>(batch.table);
  const uint32_t* const keys = batch.keys;
  const auto* const values = reinterpret_cast<const T*>(batch.values);
  const auto* const centers = reinterpret_cast<const T*>(batch.centers);
  const hn::FixedTag<T, 2> d;
  const auto fetch = [&](int64_t i) KEYFOLD_INLINED {
    if constexpr (kLargeTable) {
      prefetch(table + keys[i]);
      prefetch(kLanes == 2 ? static_cast<const void*>(&table[keys[i]].state) : centers + keys[i]);
    }
  };
  for (int64_t i = 0; i < kCellsAhead; ++i) fetch(i);
  take_all<2, kLargeTable>(batch, 0, [&](int64_t i) KEYFOLD_INLINED {
    fetch(i + kCellsAhead);
    const uint32_t key = keys[i];
    Cell<T, kLanes>& cell = table[key];
    if (HWY_UNLIKELY((cell.state & kBlockIsFull) != 0)) return false;
    ++cell.state;
    const auto x = hn::Set(d, values[i]);
    auto term = hn::OddEven(hn::Set(d, T{1}), x);
    if constexpr (kLanes == 1) {
      term = hn::Sub(x, hn::Set(d, centers[key]));
      term = hn::Mul(term, term);
    }
    if constexpr (kSkipsNan) term = hn::IfThenElseZero(hn::Eq(x, x), term);
    if constexpr (kLanes == 2) {
      hn::StoreU(hn::Add(hn::LoadU(d, cell.sums.data()), term), d, cell.sums.data());
    } else {
      cell.sums[0] += hn::GetLane(term);
    }
    return true;
  });
}
#endif

CellKernel::Run find_moments([[maybe_unused]] const Fold& fold, [[maybe_unused]] bool large_table) {
#if HWY_TARGET != HWY_SCALAR
  const auto choose = [&]<class T, bool kLargeTable>() -> CellKernel::Run {
    if (fold.paired) return consume_moments<T, 2, true, kLargeTable>;
    return fold.skips_nan ? consume_moments<T, 1, true, kLargeTable>
                          : consume_moments<T, 1, false, kLargeTable>;
  };
  return visit_real(fold.values.dtype(), [&]<class T>() {
    return large_table ? choose.template operator()<T, true>()
                       : choose.template operator()<T, false>();
  });
#else
  return nullptr;
#endif
}

/// Combines a row in a piece from the left and one that ends at the right edge. That one may
/// overlap, so it is computed first. A kLong row has more pieces between them.
template <class R, int kLeftBytes, int kRightBytes, bool kLong, class T>
HWY_INLINE void combine_row(T* sums, const T* row, int64_t width) {
  constexpr int kPiece = kLeftBytes / sizeof(T);
  constexpr int kRight = kRightBytes / sizeof(T);
  const hn::CappedTag<T, kRight> d;
  constexpr int kLanes = hn::MaxLanes(decltype(d)());
  const int64_t last = width - kRight;
  hn::Vec<decltype(d)> right[kRight / kLanes];
#pragma GCC unroll 4
  for (int k = 0; k < kRight / kLanes; ++k) {
    right[k] = vector_apply<R>(hn::LoadU(d, sums + last + k * kLanes),
                               hn::LoadU(d, row + last + k * kLanes));
  }
  combine_lanes<R, kPiece>(sums, row);
  for (int64_t column = kPiece; kLong && column < last; column += kPiece) {
    combine_lanes<R, kPiece>(sums + column, row + column);
  }
#pragma GCC unroll 4
  for (int k = 0; k < kRight / kLanes; ++k) hn::StoreU(right[k], d, sums + last + k * kLanes);
}

template <class R, int kLeftBytes, int kRightBytes, bool kLong, bool kPicked, bool kLargeTable>
void consume_apart(const CellBatch& batch) {
  using T = typename R::Value;
  auto* const table = reinterpret_cast<T*>(batch.table);
  CellState* const states = batch.states;
  const uint32_t* const slots = kLargeTable && !kPicked ? batch.slots : nullptr;
  const uint32_t* const keys = batch.keys;
  const uint32_t* const picks = batch.picks;
  const auto* const values = reinterpret_cast<const T*>(batch.values);
  const int64_t width = batch.width;
  const int64_t bytes = width * int64_t{sizeof(T)};
  const int64_t ahead =
      kLong ? std::clamp<int64_t>(kRowBytesAhead / bytes, 4, kCellsAhead) : kCellsAhead;
  const auto row_of = [&](uint32_t key) KEYFOLD_INLINED {
    return table + (slots != nullptr ? slots[key] : key) * width;
  };
  const auto fetch_row = [&](const T* row) KEYFOLD_INLINED {
    prefetch(row);
    if constexpr (kRightBytes == kLineBytes) prefetch(row, kLineBytes);
    for (int64_t line = 2 * kLineBytes; kLong && line < bytes; line += kLineBytes) {
      prefetch(row, line);
    }
    prefetch(row + width - 1);
  };
  const auto fetch = [&](int64_t i) KEYFOLD_INLINED {
    if constexpr (kPicked) fetch_row(values + picks[i] * width);
    if constexpr (kLargeTable) {
      prefetch(states + keys[i]);
      fetch_row(row_of(keys[i]));
    }
  };
  for (int64_t i = 0; i < ahead; ++i) fetch(i);
  // The processor fetches long rows in order better by itself.
  constexpr int kValueLines = kPicked || kLeftBytes == kLineBytes ? 0 : kLeftBytes / 4;
  // Unrolled, the loop is up to twice as fast. For every reduction, it would take long to build.
  constexpr bool kUnrolled = !kLong && R::kKind == Combine::Sum;
  take_all<kValueLines, kLargeTable, kUnrolled>(batch, 0, [&](int64_t i) KEYFOLD_INLINED {
    fetch(i + ahead);
    const uint32_t key = keys[i];
    if (HWY_UNLIKELY((states[key] & kBlockIsFull) != 0)) return false;
    ++states[key];
    combine_row<R, kLeftBytes, kRightBytes, kLong>(
        row_of(key), values + (kPicked ? picks[i] : i) * width, width);
    return true;
  });
}

template <class R, int kLanes, bool kLargeTable>
CellKernel joined_kernel() {
  using T = typename R::Value;
  CellKernel::Run run_picked = nullptr;
  if constexpr (kLanes * sizeof(T) > kFilteredRowBytes)
    run_picked = consume_joined<R, kLanes, true, true>;
  return {.run = consume_joined<R, kLanes, false, kLargeTable>,
          .run_picked = run_picked,
          .large_table = kLargeTable,
          .counts = R::kOrdered,
          .lanes = kLanes,
          .cell_bytes = sizeof(Cell<T, kLanes>),
          .identity = Element::of(R::identity())};
}

template <class R, int kLeftBytes, int kRightBytes, bool kLong, bool kLargeTable>
CellKernel apart_kernel(int64_t width) {
  return {.run = consume_apart<R, kLeftBytes, kRightBytes, kLong, false, kLargeTable>,
          .run_picked = consume_apart<R, kLeftBytes, kRightBytes, kLong, true, true>,
          .joined = false,
          .large_table = kLargeTable,
          .lanes = width,
          .cell_bytes = width * int64_t{sizeof(typename R::Value)},
          .identity = Element::of(R::identity())};
}

template <class R, bool kLargeTable>
CellKernel kernel_for(int64_t width) {
  constexpr int64_t kItemBytes = sizeof(typename R::Value);
  const int64_t bytes = width * kItemBytes;
  if (width == 1) return joined_kernel<R, 1, kLargeTable>();
  if (width == 2) return joined_kernel<R, 2, kLargeTable>();
  if (bytes <= kWidestJoinedBytes) {
    return joined_kernel<R, kWidestJoinedBytes / kItemBytes, kLargeTable>();
  }
  if (bytes <= 32) return apart_kernel<R, 16, 16, false, kLargeTable>(width);
  if (bytes <= 64) return apart_kernel<R, 32, 32, false, kLargeTable>(width);
  if constexpr (R::kKind == Combine::Sum) {
    if (bytes <= 80) return apart_kernel<R, 64, 16, false, kLargeTable>(width);
  }
  if (bytes <= 128) return apart_kernel<R, 64, 64, false, kLargeTable>(width);
  return apart_kernel<R, 64, 64, true, kLargeTable>(width);
}

/// The common reductions of floats are worth code for rows, on each instruction set.
template <class R>
constexpr bool kCommon = R::kKind != Combine::Prod&& std::is_floating_point_v<typename R::Value>;

CellKernel common_kernel(Combine combine, DType accumulator, int64_t width, bool large_table) {
  return visit_reduction(combine, accumulator, [&]<class R>() -> CellKernel {
    if constexpr (kCommon<R>) {
      return large_table ? kernel_for<R, true>(width) : kernel_for<R, false>(width);
    }
    return {};
  });
}

#if HWY_TARGET == HWY_STATIC_TARGET
CellKernel scalar_kernel(Combine combine, DType accumulator) {
  return visit_reduction(combine, accumulator, [&]<class R>() -> CellKernel {
    if constexpr (!kCommon<R>) return joined_kernel<R, 1, true>();
    return {};
  });
}
#endif

}  // namespace
}  // namespace keyfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keyfold::cpu {
namespace {

KEYFOLD_BUILDS(common_kernel);
KEYFOLD_BUILDS(find_moments);

}  // namespace

CellKernel cell_kernel(Combine combine, DType accumulator, int64_t width, bool large_table) {
  if (combine == Combine::Sum && is_complex(accumulator) && width == 1) {
    CellKernel parts = cell_kernel(combine, real_part(accumulator), 2, large_table);
    parts.lanes = 1;
    return parts;
  }
  const CellKernel kernel =
      KEYFOLD_DISPATCH(common_kernel)(combine, accumulator, width, large_table);
  if (kernel.run != nullptr || width > 1) return kernel;
  return HWY_STATIC_DISPATCH(scalar_kernel)(combine, accumulator);
}

CellKernel::Run moment_kernel(const Fold& fold, bool large_table) {
  const Tensor& values = fold.values;
  const bool is_moment = fold.paired ? fold.skips_nan : fold.term == Term::SquaredDeviation;
  const bool are_packed = values.shape()[2] == 1 && values.dtype() == fold.value_type() &&
                          values.strides()[1] == itemsize(values.dtype());
  if (!is_moment || !are_packed || fold.rows.has_storage() || fold.weights.has_storage() ||
      fold.where.has_storage()) {
    return nullptr;
  }
  return KEYFOLD_DISPATCH(find_moments)(fold, large_table);
}

}  // namespace keyfold::cpu
#endif
