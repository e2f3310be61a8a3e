#include "cpu/sift.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sift.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <array>

#include "cpu/isa.h"

HWY_BEFORE_NAMESPACE();
namespace keyfold::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Targets with fewer lanes take the plain loops.
using EightLanes = hn::CappedTag<uint32_t, 8>;
constexpr int64_t kPositionsAhead = 256;

/// For each 8-bit mask, the indices of its set bits.
alignas(16) constexpr auto kSetBits = [] {
  std::array<std::array<uint16_t, 8>, 256> table = {};
  for (unsigned mask = 0; mask < 256; ++mask) {
    for (unsigned bit = 0, count = 0; bit < 8; ++bit) {
      if ((mask >> bit & 1) != 0) table[mask][count++] = bit;
    }
  }
  return table;
}();

template <class D>
HWY_INLINE uint8_t mask_of(D d, hn::Vec<D> keys, KeyRange range) {
  std::array<uint8_t, 8> mask;
  const auto offsets = hn::Sub(keys, hn::Set(d, range.low));
  hn::StoreMaskBits(d, hn::Lt(offsets, hn::Set(d, range.span)), mask.data());
  return mask[0];
}

template <class D = EightLanes>
int64_t pick(const uint32_t* keys, int64_t n, KeyRange range, uint16_t* picks) {
  int64_t count = 0;
  int64_t i = 0;
  const D d;
  if constexpr (hn::MaxLanes(D()) == 8) {
    const hn::Rebind<uint16_t, D> d16;
    auto base = hn::Zero(d16);
    for (; i + 8 <= n; i += 8, base = hn::Add(base, hn::Set(d16, 8))) {
      const uint8_t mask = mask_of(d, hn::LoadU(d, keys + i), range);
      hn::StoreU(hn::Add(base, hn::LoadU(d16, kSetBits[mask].data())), d16, picks + count);
      count += static_cast<int64_t>(hwy::PopCount(mask));
    }
  }
  for (; i < n; ++i) {
    picks[count] = static_cast<uint16_t>(i);
    count += keys[i] - range.low < range.span ? 1 : 0;
  }
  return count;
}

/// Each line is read once, so it should not push a worker's table out of the cache.
template <class T>
HWY_INLINE void prefetch_once(const T* position) {
  const uintptr_t ahead = reinterpret_cast<uintptr_t>(position) + kPositionsAhead * sizeof(T);
  __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 0);
}

template <class Id, class D = EightLanes>
int64_t sift(const void* id_data, const void* value_data, int64_t n, uint32_t limit, KeyRange range,
             Sifted to) {
  const auto* ids = static_cast<const Id*>(id_data);
  const auto* values = static_cast<const uint32_t*>(value_data);
  int64_t count = 0;
  int64_t i = 0;
  bool outside = false;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (hn::MaxLanes(D()) == 8) {
    const D d;
    auto largest = hn::Zero(d);
    auto all_words = hn::Zero(d);
    for (; i + 8 <= n; i += 8) {
      prefetch_once(ids + i);
      prefetch_once(values + i);
      const auto* words = reinterpret_cast<const uint32_t*>(ids + i);
      auto keys = hn::LoadU(d, words);
      if constexpr (sizeof(Id) == 8) {
        const auto more = hn::LoadU(d, words + 8);
        all_words = hn::Or(all_words, hn::Or(keys, more));
        keys = hn::ConcatEven(d, more, keys);
      }
      largest = hn::Max(largest, keys);
      const uint8_t mask = mask_of(d, keys, range);
      const auto set_bits = hn::LoadU(hn::Rebind<uint16_t, D>(), kSetBits[mask].data());
      const auto lanes = hn::IndicesFromVec(d, hn::PromoteTo(d, set_bits));
      hn::StoreU(hn::TableLookupLanes(keys, lanes), d, to.keys + count);
      hn::StoreU(hn::TableLookupLanes(hn::LoadU(d, values + i), lanes), d, to.values + count);
      count += static_cast<int64_t>(hwy::PopCount(mask));
    }
    const auto upper_halves = hn::OddEven(all_words, hn::Zero(d));
    outside = !hn::AllTrue(
        d, hn::And(hn::Lt(largest, hn::Set(d, limit)), hn::Eq(upper_halves, hn::Zero(d))));
  }
#endif
  for (; i < n; ++i) {
    outside |= ids[i] >= limit;
    to.keys[count] = static_cast<uint32_t>(ids[i]);
    memcpy(to.values + count, values + i, sizeof(uint32_t));
    count += to.keys[count] - range.low < range.span ? 1 : 0;
  }
  return outside ? -1 : count;
}

Picker find_picker() { return pick<>; }

Sifter find_sifter(int64_t id_bytes) {
  if (id_bytes == 8) return sift<uint64_t>;
  return id_bytes == 4 ? sift<uint32_t> : nullptr;
}

}  // namespace
}  // namespace keyfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keyfold::cpu {
namespace {

HWY_EXPORT(find_picker);
HWY_EXPORT(find_sifter);

}  // namespace

Picker picker() { return KEYFOLD_DISPATCH(find_picker)(); }

Sifter sifter(DType ids) { return KEYFOLD_DISPATCH(find_sifter)(itemsize(ids)); }

}  // namespace keyfold::cpu
#endif
