// Vectors of float from and to 16-bit floats. Included once for each instruction set.
#if defined(KEYFOLD_CPU_HALF_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef KEYFOLD_CPU_HALF_INL_H_
#undef KEYFOLD_CPU_HALF_INL_H_
#else
#define KEYFOLD_CPU_HALF_INL_H_
#endif

#include <hwy/highway.h>

#include "core/arrays/element.h"

HWY_BEFORE_NAMESPACE();
namespace keyfold::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Highway's emulation of float16 handles neither infinities nor rounding, so it is used only where
// the processor converts.
constexpr bool kConvertsFloat16 = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

/// Loads a vector of D's lanes from the same type, or from a 16-bit float.
template <class D, class Stored>
HWY_INLINE hn::Vec<D> load_widened(D d, const Stored* from) {
  if constexpr (std::is_same_v<Stored, BFloat16>) {
    const auto narrow =
        hn::LoadU(hn::Rebind<uint16_t, D>(), reinterpret_cast<const uint16_t*>(from));
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), narrow)));
  } else if constexpr (std::is_same_v<Stored, Float16> && kConvertsFloat16) {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<hwy::float16_t, D>(),
                                      reinterpret_cast<const hwy::float16_t*>(from)));
  } else if constexpr (std::is_same_v<Stored, Float16>) {
    float lanes[hn::MaxLanes(D())];
    for (size_t lane = 0; lane < hn::MaxLanes(d); ++lane) lanes[lane] = widen(from[lane]);
    return hn::LoadU(d, lanes);
  } else {
    return hn::LoadU(d, from);
  }
}

/// Loads kVectors vectors, to which the elements are dealt out in turn. Two vectors of bfloat16
/// then take a shift and a mask, and no shuffle.
template <int kVectors, class D, class Stored>
HWY_INLINE void load_dealt(D d, const Stored* from, hn::Vec<D>* vectors) {
  if constexpr (kVectors == 1) {
    vectors[0] = load_widened(d, from);
  } else if constexpr (std::is_same_v<Stored, BFloat16>) {
    const hn::RebindToUnsigned<D> words;
    const auto pairs = hn::BitCast(
        words, hn::LoadU(hn::Repartition<uint16_t, D>(), reinterpret_cast<const uint16_t*>(from)));
    vectors[0] = hn::BitCast(d, hn::ShiftLeft<16>(pairs));
    vectors[1] = hn::BitCast(d, hn::And(pairs, hn::Set(words, 0xffff0000)));
  } else {
    hn::LoadInterleaved2(d, from, vectors[0], vectors[1]);
  }
}

template <int kVectors, class D>
HWY_INLINE void store_dealt(D d, const hn::Vec<D>* vectors, hn::TFromD<D>* to) {
  if constexpr (kVectors == 1) {
    hn::StoreU(vectors[0], d, to);
  } else {
    hn::StoreInterleaved2(vectors[0], vectors[1], d, to);
  }
}

}  // namespace keyfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
