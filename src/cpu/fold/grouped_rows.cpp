#include "cpu/fold/grouped_rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/fold/grouped_rows.cpp"
#include <hwy/foreach_target.h>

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
constexpr int64_t kBytesAhead = 4096;
constexpr int64_t kPageBytes = 4096;

template <class R, class In, bool kWeighted>
struct Kernel {
  using T = typename R::Value;

  /// Folds columns [column, column + width) of a run. Half of the vectors start at the left edge
  /// and half end at the right one, so that any width from half the panel up needs no mask.
  template <int kVectors, class D>
  static HWY_INLINE void panel(D d, const RowBatch& batch, const Run& run, int64_t head,
                               int64_t column, int64_t width, int64_t ahead) {
    constexpr int64_t kLanes = hn::MaxLanes(D());
    const int64_t gap = width - kVectors * kLanes;
    const auto at = [gap](int k) { return k * kLanes + (2 * k >= kVectors ? gap : 0); };
    hn::Vec<D> sums[kVectors];
#pragma GCC unroll 8
    for (int k = 0; k < kVectors; ++k) {
      sums[k] = run.from != nullptr ? hn::LoadU(d, static_cast<const T*>(run.from) + column + at(k))
                                    : hn::Set(d, R::identity());
    }
    const std::byte* base = batch.base + column * sizeof(In);
    const int64_t* offsets = batch.offsets;
    for (int64_t i = run.begin; i < run.end; ++i) {
      const int64_t next = offsets[i + ahead];
#pragma GCC unroll 8
      for (int64_t line = 0; line < kVectors * kLanes * int64_t{sizeof(In)}; line += kLineBytes) {
        prefetch(base, next + line);
      }
      if (kVectors > 1) prefetch(base, next + width * sizeof(In) - 1);
      const auto* row = reinterpret_cast<const In*>(base + offsets[i]);
#pragma GCC unroll 8
      for (int k = 0; k < kVectors; ++k) {
        auto value = load_widened(d, row + at(k));
        if constexpr (kWeighted) {
          const T weight = static_cast<const T*>(batch.weights)[i * batch.heads + head];
          value = hn::Mul(hn::Set(d, weight), value);
        }
        sums[k] = vector_apply<R>(sums[k], value);
      }
    }
    T* to = static_cast<T*>(run.to) + column;
#pragma GCC unroll 8
    for (int k = 0; k < kVectors; ++k) hn::StoreU(sums[k], d, to + at(k));
  }

  static int64_t rows_ahead(const RowBatch& batch) {
    const auto row_bytes = static_cast<int64_t>(batch.heads * batch.depth * sizeof(In));
    return std::clamp<int64_t>(kBytesAhead / row_bytes, kRowsPerSweep / 2, kMostRowsAhead);
  }

  template <int kVectors, size_t kLanes>
  static void narrow(const RowBatch& given) {
    const RowBatch batch = given;
    // The processor's own prefetcher keeps more lines in flight than instructions can.
    const int64_t ahead = batch.contiguous && kVectors == kPanelVectors ? 0 : rows_ahead(batch);
    for (int64_t r = 0; r < batch.run_count; ++r) {
      const Run run = batch.runs[r];
      for (int64_t head = 0; head < (kWeighted ? batch.heads : 1); ++head) {
        panel<kVectors>(hn::CappedTag<T, kLanes>(), batch, run, head, head * batch.depth,
                        batch.depth, ahead);
      }
    }
  }

  static void wide(const RowBatch& given) {
    const RowBatch batch = given;
    const hn::ScalableTag<T> d;
    constexpr int64_t kFull = kPanelVectors * hn::MaxLanes(d);
    const int64_t ahead = rows_ahead(batch);
    // Several rows of one page, read side by side, defeat the hardware prefetcher.
    const bool share_pages = batch.contiguous && batch.depth * int64_t{sizeof(In)} < kPageBytes;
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
  static RowKernel two_vectors(int64_t depth) {
    if constexpr (kLanes > 1) {
      if (depth <= int64_t{kLanes}) return two_vectors<kLanes / 2>(depth);
    }
    return depth == 1 ? narrow<1, 1> : narrow<2, kLanes>;
  }

  static RowKernel choose(int64_t depth) {
    constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());
    if (depth <= 2 * kLanes) return two_vectors<kLanes>(depth);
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
      prefetch(batch.base, batch.offsets[i + kRowsPerSweep]);
      const auto* row = reinterpret_cast<const T*>(batch.base + batch.offsets[i]);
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

HWY_EXPORT(find_kernel);

}  // namespace

RowKernel row_kernel(Combine combine, DType accumulator, DType input, bool weighted,
                     int64_t depth) {
  return KEYFOLD_DISPATCH(find_kernel)(combine, accumulator, input, weighted, depth);
}

}  // namespace keyfold::cpu
#endif
