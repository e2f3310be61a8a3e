// Sums, minima, maxima and matrix products. The order within one result is fixed, so the speed
// comes from folding several results side by side in registers.
#include "cpu/scan/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/scan/folds.cpp"
#include <hwy/foreach_target.h>

#include "cpu/rows/combine-inl.h"
#include "cpu/runtime/isa.h"

HWY_BEFORE_NAMESPACE();
namespace keyfold::cpu::interpreter::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using cpu::HWY_NAMESPACE::vector_apply;

enum class Weights : uint8_t { None, PerRow, PerColumn };

/// One column at a time, at any strides.
template <class R>
struct Scalars {
  using Rule = R;
  using T = typename R::Value;
  using V = T;
  static constexpr int64_t kWidth = 1;

  static int64_t stride(const Nest& nest, int array) { return nest.columns.strides[array]; }
  static V splat(T x) { return x; }
  static V load(const std::byte* from) { return *reinterpret_cast<const T*>(from); }
  static void store(V v, std::byte* to) { *reinterpret_cast<T*>(to) = v; }
  static V times(V a, V b) { return multiply(a, b); }
  static V apply(V so_far, V next) { return R::apply(so_far, next); }
};

/// A vector of contiguous columns at a time.
template <class R>
struct Vectors {
  using Rule = R;
  using T = typename R::Value;
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr int64_t kWidth = hn::MaxLanes(D());

  static int64_t stride(const Nest&, int) { return sizeof(T); }
  static V splat(T x) { return hn::Set(D(), x); }
  static V load(const std::byte* from) { return hn::LoadU(D(), reinterpret_cast<const T*>(from)); }
  static void store(V v, std::byte* to) { hn::StoreU(v, D(), reinterpret_cast<T*>(to)); }
  static V times(V a, V b) { return hn::Mul(a, b); }
  static V apply(V so_far, V next) { return vector_apply<R>(so_far, next); }
};

/// kRows by kColumns accumulators. Several rows share their values, and differ in their weights.
template <class L, Weights kWeights, int kRows, int kColumns>
struct Patch {
  using V = typename L::V;
  V totals[kRows * kColumns];

  HWY_INLINE Patch() {
    for (V& total : totals) total = L::splat(L::Rule::identity());
  }

  HWY_INLINE void loop(const Nest& nest, const std::byte* a, const std::byte* b, int64_t count) {
    for (int64_t k = 0; k < count; ++k) {
      keep_scalar();
#pragma GCC unroll 8
      for (int i = 0; i < kRows * kColumns; ++i) {
        const int64_t column = i % kColumns * L::kWidth;
        V term = L::load(a + k * nest.depth.strides[1] + column * L::stride(nest, 1));
        const std::byte* weight = b + k * nest.depth.strides[2];
        if constexpr (kWeights == Weights::PerColumn) {
          term = L::times(term, L::load(weight + column * L::stride(nest, 2)));
        } else if constexpr (kWeights == Weights::PerRow) {
          weight += i / kColumns * nest.rows.strides[2];
          term = L::times(term, L::splat(*reinterpret_cast<const typename L::T*>(weight)));
        }
        totals[i] = L::apply(totals[i], term);
      }
    }
  }

  /// The promised order, from the top: the totals of up to kBlock spans, each folded likewise.
  HWY_NOINLINE void fold(const Nest& nest, const std::byte* a, const std::byte* b, int64_t count) {
    int64_t span = kBlock;
    while (span * kBlock < count) span *= kBlock;
    for (int64_t first = 0; first < count; first += span) {
      const Patch part = of(nest, a + first * nest.depth.strides[1],
                            b + first * nest.depth.strides[2], std::min(span, count - first));
      for (int i = 0; i < kRows * kColumns; ++i) totals[i] = L::apply(totals[i], part.totals[i]);
    }
    if (nest.checkpoint != nullptr && span == kBlock) nest.checkpoint->pass(count);
  }

  HWY_INLINE static Patch of(const Nest& nest, const std::byte* a, const std::byte* b,
                             int64_t count) {
    if (count > kBlock) {
      Patch folded;
      folded.fold(nest, a, b, count);
      return folded;
    }
    Patch looped;
    looped.loop(nest, a, b, count);
    return looped;
  }

  /// Along rows that are at least a patch wide. The last patch overlaps the one before it. All rows
  /// take their turn while a strip of the shared values is in cache.
  static void sweep(const Nest& nest, int64_t rows, std::byte* out, const std::byte* a,
                    const std::byte* b) {
    constexpr int64_t kSpan = kColumns * L::kWidth;
    const Offsets& across = nest.columns.strides;
    const Offsets& down = nest.rows.strides;
    for (int64_t next = 0; next < nest.columns.length; next += kSpan) {
      const int64_t j = std::min(next, nest.columns.length - kSpan);
      for (int64_t row = 0; row < (kRows == 1 ? 1 : rows); row += kRows) {
        keep_scalar();
        const Patch patch =
            of(nest, a + j * across[1], b + j * across[2] + row * down[2], nest.depth.length);
#pragma GCC unroll 8
        for (int i = 0; i < kRows * kColumns; ++i) {
          L::store(patch.totals[i], out + (row + i / kColumns) * down[0] +
                                        (j + i % kColumns * L::kWidth) * across[0]);
        }
      }
    }
  }
};

/// Enough independent totals to hide the latency of an addition.
constexpr int kChains = 4;

template <class L, Weights kWeights>
void fold_rows(const Nest& nest, std::byte* out, const std::byte* a, const std::byte* b,
               const std::byte* c, const std::byte* d) {
  const int64_t groups = nest.columns.length / L::kWidth;
  if constexpr (L::kWidth > 1) {
    constexpr Weights kAnyStride = kWeights == Weights::None ? kWeights : Weights::PerColumn;
    if (groups == 0) return fold_rows<Scalars<typename L::Rule>, kAnyStride>(nest, out, a, b, c, d);
  }
  const Offsets& down = nest.rows.strides;
  int64_t row = 0;
  if constexpr (kWeights == Weights::PerRow) {
    if (down[1] == 0 && groups >= 2) {
      row = nest.rows.length / kChains * kChains;
      Patch<L, kWeights, kChains, 2>::sweep(nest, row, out, a, b);
    }
  }
  const auto sweep =
      groups >= kChains ? Patch<L, kWeights, 1, kChains>::sweep : Patch<L, kWeights, 1, 1>::sweep;
  for (; row < nest.rows.length; ++row) {
    sweep(nest, 1, out + row * down[0], a + row * down[1], b + row * down[2]);
  }
}

template <class R>
Kernel scalar_kernel(bool weighted) {
  if constexpr (R::kKind == Combine::Sum) {
    if (weighted) return fold_rows<Scalars<R>, Weights::PerColumn>;
  }
  return fold_rows<Scalars<R>, Weights::None>;
}

template <class T>
Kernel vector_kernel(Combine combine, Weights weights) {
  using Sums = Vectors<Reduction<Combine::Sum, T>>;
  if (weights == Weights::PerRow) return fold_rows<Sums, Weights::PerRow>;
  if (weights == Weights::PerColumn) return fold_rows<Sums, Weights::PerColumn>;
  if (combine == Combine::Min) return fold_rows<Vectors<Reduction<Combine::Min, T>>, Weights::None>;
  if (combine == Combine::Max) return fold_rows<Vectors<Reduction<Combine::Max, T>>, Weights::None>;
  return fold_rows<Sums, Weights::None>;
}

Kernel vector_fold_kernel(Combine combine, DType dtype, bool weighted, bool per_row) {
  const Weights weights =
      !weighted ? Weights::None : (per_row ? Weights::PerRow : Weights::PerColumn);
  return dtype == DType::Float32 ? vector_kernel<float>(combine, weights)
                                 : vector_kernel<double>(combine, weights);
}

}  // namespace
}  // namespace keyfold::cpu::interpreter::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keyfold::cpu::interpreter {
namespace {

KEYFOLD_BUILDS(vector_fold_kernel);

}  // namespace

Kernel fold_kernel(Op op, DType dtype, bool weighted, const Nest& nest) {
  const Combine combine = op == Op::Min   ? Combine::Min
                          : op == Op::Max ? Combine::Max
                                          : Combine::Sum;
  const Offsets& across = nest.columns.strides;
  const int64_t width = itemsize(dtype);
  if (is_float(dtype) && across[0] == width && across[1] == width &&
      (across[2] == 0 || across[2] == width)) {
    return KEYFOLD_DISPATCH(vector_fold_kernel)(combine, dtype, weighted, across[2] == 0);
  }
  // A wrapping sum does not depend on the sign.
  if (dtype == DType::UInt64 && combine == Combine::Sum) dtype = DType::Int64;
  return visit_reduction(combine, dtype, [&]<class R>() -> Kernel {
    if constexpr (R::kKind == Combine::Prod) {
      return nullptr;
    } else {
      return HWY_STATIC_DISPATCH(scalar_kernel)<R>(weighted);
    }
  });
}

}  // namespace keyfold::cpu::interpreter
#endif
