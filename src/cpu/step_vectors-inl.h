// core/reductions.h's minimum and maximum, for vectors. Included once for each instruction set.
#if defined(KEYFOLD_CPU_STEP_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef KEYFOLD_CPU_STEP_VECTORS_INL_H_
#undef KEYFOLD_CPU_STEP_VECTORS_INL_H_
#else
#define KEYFOLD_CPU_STEP_VECTORS_INL_H_
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace keyfold::cpu::fused::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Highway's own Min and Max leave NaN and the zeros to the processor.
template <class V>
HWY_INLINE V vector_minimum(V a, V b) {
  return hn::Or(hn::IfThenElse(hn::Lt(a, b), a, b), hn::IfThenElse(hn::Lt(b, a), b, a));
}

template <class V>
HWY_INLINE V vector_maximum(V a, V b) {
  return hn::Neg(vector_minimum(hn::Neg(a), hn::Neg(b)));
}

}  // namespace keyfold::cpu::fused::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
