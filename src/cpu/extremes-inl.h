// core/reductions.h's minimum and maximum, for vectors. Included once for each instruction set.
#if defined(KEYFOLD_CPU_EXTREMES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef KEYFOLD_CPU_EXTREMES_INL_H_
#undef KEYFOLD_CPU_EXTREMES_INL_H_
#else
#define KEYFOLD_CPU_EXTREMES_INL_H_
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace keyfold::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Highway's own Min and Max leave NaN and the zeros to the processor. Here both values are kept
// if they are equal or unordered; OR then keeps a NaN, and gives -0 over +0.
template <class V>
HWY_INLINE V vector_minimum(V a, V b) {
  return hn::Or(hn::IfThenZeroElse(hn::Lt(b, a), a), hn::IfThenZeroElse(hn::Lt(a, b), b));
}

template <class V>
HWY_INLINE V vector_maximum(V a, V b) {
  return hn::Neg(vector_minimum(hn::Neg(a), hn::Neg(b)));
}

}  // namespace keyfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
