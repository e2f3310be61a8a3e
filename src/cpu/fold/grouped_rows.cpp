#include "cpu/fold/grouped_rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/fold/grouped_rows.cpp"
#include <hwy/foreach_target.h>

#include <span>

#include "cpu/rows/combine-inl.h"
#include "cpu/rows/half-inl.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/prefetch.h"

HWY_BEFORE_NAMESPACE();
namespace keyfold::cpu::HWY_NAMESPACE {
namespace {

constexpr int kPanelVectors = 8;
// Rows wider than a panel are taken this many at a time, so that each is read front to back.
constexpr int32_t kRowsPerSweep = 8;
constexpr int64_t kBytesAhead = 8192;
// In a stream, running ahead of the processor's own prefetcher slows it down.
constexpr int64_t kBytesAheadInTurn = 768;
constexpr int64_t kPageBytes = 4096;
constexpr int64_t kRunsAtOnce = 8;
constexpr int64_t kStreamBytesAhead = 2048;

#if HWY_TARGET != HWY_SCALAR
template <class D, class V, size_t kLanes>
HWY_INLINE void transpose(D d, V (&vectors)[kLanes]) {
#pragma GCC unroll 2
  for (size_t round = 1; round < kLanes; round *= 2) {
    V next[kLanes];
#pragma GCC unroll 2
    for (size_t k = 0; k < kLanes / 2; ++k) {
      next[2 * k] = hn::InterleaveLower(d, vectors[k], vectors[k + kLanes / 2]);
      next[2 * k + 1] = hn::InterleaveUpper(d, vectors[k], vectors[k + kLanes / 2]);
    }
#pragma GCC unroll 4
    for (size_t k = 0; k < kLanes; ++k) vectors[k] = next[k];
  }
}

/// Folds up to kRunsAtOnce runs of scalars, one in each lane, so that neither the chain of
/// additions nor the branch at a run's end holds up the others. It reads a block past each run.
template <class R, class T>
HWY_INLINE void fold_side_by_side(const T* terms, const Run* runs, int64_t count) {
  constexpr size_t kLanes = 16 / sizeof(T);
  constexpr size_t kVectors = kRunsAtOnce / kLanes;
  const hn::FixedTag<T, kLanes> d;
  using V = hn::Vec<decltype(d)>;
  std::array<const T*, kRunsAtOnce> firsts;
  std::array<T, kRunsAtOnce> lengths;
  std::array<T, kRunsAtOnce> results;
  int32_t longest = 0;
#pragma GCC unroll 8
  for (int64_t r = 0; r < kRunsAtOnce; ++r) {
    const Run& run = runs[std::min(r, count - 1)];
    firsts[r] = terms + run.begin;
    lengths[r] = static_cast<T>(run.end - run.begin);
    results[r] = run.from != nullptr ? *static_cast<const T*>(run.from) : R::identity();
    longest = std::max(longest, run.end - run.begin);
  }
  // Only a negative zero leaves every sum as it is.
  const V padding = hn::Set(d, R::kKind == Combine::Sum ? T{-0.0} : R::identity());
  V sums[kVectors];
  V left[kVectors];
#pragma GCC unroll 4
  for (size_t v = 0; v < kVectors; ++v) {
    sums[v] = hn::LoadU(d, &results[v * kLanes]);
    left[v] = hn::LoadU(d, &lengths[v * kLanes]);
  }
  for (int64_t done = 0; done < longest; done += kLanes) {
#pragma GCC unroll 4
    for (size_t v = 0; v < kVectors; ++v) {
      V steps[kLanes];
#pragma GCC unroll 4
      for (size_t k = 0; k < kLanes; ++k) steps[k] = hn::LoadU(d, firsts[v * kLanes + k] + done);
      transpose(d, steps);
#pragma GCC unroll 4
      for (size_t k = 0; k < kLanes; ++k) {
        const auto is_inside = hn::Gt(left[v], hn::Set(d, static_cast<T>(k)));
        sums[v] = vector_apply<R>(sums[v], hn::IfThenElse(is_inside, steps[k], padding));
      }
      left[v] = hn::Sub(left[v], hn::Set(d, T{kLanes}));
    }
  }
#pragma GCC unroll 4
  for (size_t v = 0; v < kVectors; ++v) hn::StoreU(sums[v], d, &results[v * kLanes]);
  for (int64_t r = 0; r < count; ++r) *static_cast<T*>(runs[r].to) = results[r];
}

/// Gathers all terms first: that loop waits for nothing, so it keeps many reads in flight.
template <class R, class In, bool kWeighted>
void scalars(const RowBatch& batch) {
  using T = typename R::Value;
  std::array<T, kMostBatchRows + kBlock> terms;
  const int64_t n = batch.runs[batch.run_count - 1].end;
  const std::byte* const base = batch.base;
  const int64_t stride = batch.stride;
  const uint32_t* const rows = batch.rows;
  const auto* const weights = static_cast<const T*>(batch.weights);
  const auto term = [=](int64_t i, int64_t offset) {
    const T value = convert<T>(*reinterpret_cast<const In*>(base + offset));
    return kWeighted ? weights[i] * value : value;
  };
  const bool is_contiguous = batch.is_contiguous(sizeof(In));
  if (is_contiguous) {
    for (int64_t i = 0; i < n; ++i) terms[i] = term(i, i * int64_t{sizeof(In)});
  } else {
#pragma GCC unroll 8
    for (int64_t i = 0; i < n; ++i) terms[i] = term(i, rows[i] * stride);
  }
  std::fill_n(&terms[n], kBlock, 0);
  for (int64_t r = 0; r < batch.run_count; r += kRunsAtOnce) {
    const std::span runs(batch.runs + r, std::min(kRunsAtOnce, batch.run_count - r));
    // Memory is idle while the terms are folded, so the next batch's share is fetched now.
    const auto fetch_next = [&](const void* array, int64_t item_bytes) {
      prefetch_lines(array, (n + runs.front().begin) * item_bytes,
                     (n + runs.back().end) * item_bytes);
    };
    if (!is_contiguous) fetch_next(rows, sizeof(uint32_t));
    if (kWeighted) fetch_next(weights, sizeof(T));
    fold_side_by_side<R>(terms.data(), runs.data(), std::ssize(runs));
  }
}
#endif

template <class R, class In, bool kWeighted>
struct Kernel {
  using T = typename R::Value;

  /// Plain sums of floats are common enough to be worth more variants of the loop.
  static constexpr bool kIsPooling = R::kKind == Combine::Sum && R::kOrdered && !kWeighted;

  /// Folds columns [column, column + width) of a run. Half of the vectors start at the left edge
  /// and half end at the right one, so that any width from half the panel up needs no mask.
  template <int kVectors, bool kInTurn = false, class D>
  static HWY_INLINE void panel(D d, const RowBatch& batch, const Run& run, int64_t head,
                               int64_t column, int64_t width, int64_t ahead) {
    constexpr int64_t kLanes = hn::MaxLanes(D());
    const int64_t gap = width - kVectors * kLanes;
    const auto at = [gap](int k) { return k * kLanes + (2 * k >= kVectors ? gap : 0); };
    // Two neighbouring vectors of bfloat16 hold the even and the odd columns of one load.
    constexpr int kStep = kVectors >= 4 && kLanes > 1 && std::is_same_v<In, BFloat16> ? 2 : 1;
    hn::Vec<D> sums[kVectors];
#pragma GCC unroll 8
    for (int k = 0; k < kVectors; ++k) sums[k] = hn::Set(d, R::identity());
    if (run.from != nullptr) {
#pragma GCC unroll 8
      for (int k = 0; k < kVectors; k += kStep) {
        load_dealt<kStep>(d, static_cast<const T*>(run.from) + column + at(k), &sums[k]);
      }
    }
    const std::byte* base = batch.base + column * sizeof(In);
    const auto offset_of = [&](int64_t i) { return (kInTurn ? i : batch.rows[i]) * batch.stride; };
    for (int64_t i = run.begin; i < run.end; ++i) {
      const int64_t next = offset_of(i + ahead);
#pragma GCC unroll 8
      for (int64_t line = 0; line < kVectors * kLanes * int64_t{sizeof(In)}; line += kLineBytes) {
        prefetch(base, next + line);
      }
      if (kVectors * kLanes > 1 && !kInTurn) prefetch(base, next + width * sizeof(In) - 1);
      const auto* row = reinterpret_cast<const In*>(base + offset_of(i));
#pragma GCC unroll 8
      for (int k = 0; k < kVectors; k += kStep) {
        hn::Vec<D> values[kStep];
        load_dealt<kStep>(d, row + at(k), values);
#pragma GCC unroll 2
        for (int j = 0; j < kStep; ++j) {
          if constexpr (kWeighted) {
            const T weight = static_cast<const T*>(batch.weights)[i * batch.heads + head];
            values[j] = hn::Mul(hn::Set(d, weight), values[j]);
          }
          sums[k + j] = vector_apply<R>(sums[k + j], values[j]);
        }
      }
    }
    T* to = static_cast<T*>(run.to) + column;
#pragma GCC unroll 8
    for (int k = 0; k < kVectors; k += kStep) store_dealt<kStep>(d, &sums[k], to + at(k));
  }

  static int64_t rows_ahead(const RowBatch& batch, int64_t bytes = kBytesAhead) {
    const auto row_bytes = static_cast<int64_t>(batch.heads * batch.depth * sizeof(In));
    return std::clamp<int64_t>(bytes / row_bytes, kRowsPerSweep / 2, kMostRowsAhead);
  }

  template <int kVectors, size_t kLanes, bool kOneHead = true>
  static void narrow(const RowBatch& given) {
    if constexpr (kWeighted && kOneHead) {
      if (given.heads > 1) return narrow<kVectors, kLanes, false>(given);
    }
    RowBatch batch = given;
    if constexpr (kOneHead) batch.heads = 1;
    const hn::CappedTag<T, kLanes> d;
    const bool in_turn = batch.is_contiguous(sizeof(In));
    if constexpr (kIsPooling && kVectors * kLanes > 1) {
      if (in_turn) {
        const int64_t ahead = kBytesAheadInTurn / batch.stride;
        for (const Run run : std::span(batch.runs, batch.run_count)) {
          panel<kVectors, true>(d, batch, run, 0, 0, batch.depth, ahead);
        }
        return;
      }
    }
    const int64_t ahead = rows_ahead(batch, in_turn ? kBytesAheadInTurn : kBytesAhead);
    for (int64_t r = 0; r < batch.run_count; ++r) {
      const Run run = batch.runs[r];
      if (kVectors <= 2 && !in_turn) {
        // Short rows go by so fast that the processor's prefetcher falls behind on these.
        for (const int64_t i : {run.begin, (run.begin + run.end) / 2}) {
          prefetch(batch.rows + i, kStreamBytesAhead);
          if (kWeighted) prefetch(static_cast<const T*>(batch.weights) + i, kStreamBytesAhead);
        }
      }
      for (int64_t head = 0; head < batch.heads; ++head) {
        panel<kVectors>(d, batch, run, head, head * batch.depth, batch.depth, ahead);
      }
    }
  }

  static void wide(const RowBatch& given) {
    const RowBatch batch = given;
    const hn::ScalableTag<T> d;
    constexpr int64_t kFull = kPanelVectors * hn::MaxLanes(d);
    const int64_t ahead = rows_ahead(batch);
    // Several rows of one page, read side by side, defeat the hardware prefetcher. For 16-bit rows
    // that costs less than storing the sums after each.
    const bool share_pages = batch.is_contiguous(sizeof(In)) &&
                             batch.depth * int64_t{sizeof(In)} < kPageBytes && !kIsHalf<In>;
    const int32_t rows = share_pages ? 1 : kRowsPerSweep;
    for (int64_t r = 0; r < batch.run_count; ++r) {
      const int32_t end = batch.runs[r].end;
      for (Run sweep = batch.runs[r]; sweep.begin < end; sweep.begin = sweep.end) {
        sweep.end = std::min(sweep.begin + rows, end);
        for (int64_t head = 0, column = 0; head < batch.heads; ++head) {
          for (int64_t left = batch.depth, width = 0; left > 0; left -= width, column += width) {
            // No panel may be narrower than half, the last one included.
            width = left <= kFull ? left : std::min(kFull, left - kFull / 2);
            panel<kPanelVectors>(d, batch, sweep, head, column, width, ahead);
          }
        }
        sweep.from = sweep.to;
      }
    }
  }

  template <size_t kLanes>
  static RowKernel few_vectors(int64_t depth) {
    if constexpr (kLanes > 1) {
      if (depth < int64_t{kLanes}) return few_vectors<kLanes / 2>(depth);
    }
    if constexpr (kLanes == 1 && hn::MaxLanes(hn::ScalableTag<T>()) > 1) {
      return narrow<1, 1>;
    } else {
      return depth == int64_t{kLanes} ? narrow<1, kLanes> : narrow<2, kLanes>;
    }
  }

  static RowKernel choose(int64_t depth) {
    constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());
#if HWY_TARGET != HWY_SCALAR
    if constexpr (std::is_floating_point_v<T>) {
      if (depth == 1) return scalars<R, In, kWeighted>;
    }
#endif
    if (depth <= 2 * kLanes) return few_vectors<kLanes>(depth);
    if constexpr (kIsPooling && !kIsHalf<In>) {
      if (depth <= 3 * kLanes) return narrow<3, kLanes>;
    }
    if (depth <= 4 * kLanes) return narrow<4, kLanes>;
    return depth <= kPanelVectors * kLanes ? narrow<kPanelVectors, kLanes> : wide;
  }
};

/// For what vectors cannot do: products of integers and complex numbers.
template <class R>
void plain_kernel(const RowBatch& batch) {
  using T = typename R::Value;
  const int64_t width = batch.depth;
  for (int64_t r = 0; r < batch.run_count; ++r) {
    const Run run = batch.runs[r];
    T* to = static_cast<T*>(run.to);
    for (int64_t j = 0; j < width; ++j) {
      to[j] = run.from != nullptr ? static_cast<const T*>(run.from)[j] : R::identity();
    }
    for (int64_t i = run.begin; i < run.end; ++i) {
      prefetch(batch.base, batch.rows[i + kRowsPerSweep] * batch.stride);
      const auto* row = reinterpret_cast<const T*>(batch.base + batch.rows[i] * batch.stride);
      for (int64_t j = 0; j < width; ++j) to[j] = R::apply(to[j], row[j]);
    }
  }
}

/// A complex sum is a real one of twice the width.
template <class Part>
void complex_sum(const RowBatch& batch) {
  RowBatch parts = batch;
  parts.depth *= 2;
  Kernel<Reduction<Combine::Sum, Part>, Part, false>::choose(parts.depth)(parts);
}

template <class R, class In>
RowKernel vector_kernel(bool weighted, int64_t depth) {
  if (!weighted) return Kernel<R, In, false>::choose(depth);
  if constexpr (R::kKind == Combine::Sum && R::kOrdered) return Kernel<R, In, true>::choose(depth);
  return nullptr;
}

RowKernel find_kernel(Combine combine, DType accumulator, DType input, bool weighted,
                      int64_t depth) {
  return visit_reduction(combine, accumulator, [&]<class R>() -> RowKernel {
    using T = typename R::Value;
    if constexpr (std::is_same_v<T, float> && R::kKind != Combine::Prod) {
      if (input == DType::BFloat16) return vector_kernel<R, BFloat16>(weighted, depth);
      if constexpr (kConvertsFloat16 && R::kKind == Combine::Sum) {
        if (input == DType::Float16) return vector_kernel<R, Float16>(weighted, depth);
      }
    }
    if (input != accumulator) return nullptr;
    if constexpr (R::kKind == Combine::Prod && !std::is_floating_point_v<T>) {
      return plain_kernel<R>;
    } else if constexpr (kIsComplex<T>) {
      return weighted ? nullptr : complex_sum<decltype(T::re)>;
    } else if constexpr (std::is_integral_v<T> &&
                         (std::is_unsigned_v<T> || HWY_TARGET == HWY_SCALAR)) {
      return weighted ? nullptr : plain_kernel<R>;
    } else {
      return vector_kernel<R, T>(weighted, depth);
    }
  });
}

}  // namespace
}  // namespace keyfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keyfold::cpu {
namespace {

KEYFOLD_BUILDS(find_kernel);

}  // namespace

RowKernel row_kernel(Combine combine, DType accumulator, DType input, bool weighted,
                     int64_t depth) {
  return KEYFOLD_DISPATCH(find_kernel)(combine, accumulator, input, weighted, depth);
}

}  // namespace keyfold::cpu
#endif
