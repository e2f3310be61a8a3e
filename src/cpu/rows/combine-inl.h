// The reductions of core/reductions/combine.h, for vectors. Included once for each instruction set.
#if defined(KEYFOLD_CPU_COMBINE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef KEYFOLD_CPU_COMBINE_INL_H_
#undef KEYFOLD_CPU_COMBINE_INL_H_
#else
#define KEYFOLD_CPU_COMBINE_INL_H_
#endif

#include <hwy/highway.h>

#include "core/reductions/combine.h"

HWY_BEFORE_NAMESPACE();
namespace keyfold::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Highway leaves NaN and the zeros to the processor. x86 then returns the second operand.
constexpr bool kTiesPickSecond = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

// Both values are kept if they are equal or unordered; OR then keeps a NaN, and gives -0 over +0.
template <class V>
HWY_INLINE V vector_minimum(V a, V b) {
  if constexpr (kTiesPickSecond) return hn::Or(hn::Min(a, b), hn::Min(b, a));
  return hn::Or(hn::IfThenZeroElse(hn::Lt(b, a), a), hn::IfThenZeroElse(hn::Lt(a, b), b));
}

template <class V>
HWY_INLINE V vector_maximum(V a, V b) {
  return hn::Neg(vector_minimum(hn::Neg(a), hn::Neg(b)));
}

/// R::apply on vectors.
template <class R, class V>
HWY_INLINE V vector_apply(V so_far, V next) {
  if constexpr (R::kKind == Combine::Sum) {
    return hn::Add(so_far, next);
  } else if constexpr (R::kKind == Combine::Prod) {
    return hn::Mul(so_far, next);
  } else {
    static_assert(R::kKind == Combine::Min || R::kKind == Combine::Max);
    if constexpr (std::is_integral_v<typename R::Value>) {
      return R::kKind == Combine::Min ? hn::Min(so_far, next) : hn::Max(so_far, next);
    } else {
      return R::kKind == Combine::Min ? vector_minimum(so_far, next) : vector_maximum(so_far, next);
    }
  }
}

}  // namespace keyfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
