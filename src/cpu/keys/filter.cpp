#include "cpu/keys/filter.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/keys/filter.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <array>

#include "cpu/runtime/isa.h"

HWY_BEFORE_NAMESPACE();
namespace keyfold::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Targets with fewer lanes take the plain loops.
using EightLanes = hn::CappedTag<uint32_t, 8>;

constexpr int64_t kVectorsAtOnce = 4;

/// For each 8-bit mask, the indices of its set bits.
alignas(32) constexpr auto kSetBits = [] {
  std::array<std::array<uint32_t, 8>, 256> table = {};
  for (unsigned mask = 0; mask < 256; ++mask) {
    for (unsigned bit = 0, count = 0; bit < 8; ++bit) {
      if ((mask >> bit & 1) != 0) table[mask][count++] = bit;
    }
  }
  return table;
}();

template <class Id, bool kPositions, class D = EightLanes>
int64_t filter_as(const Unfiltered& from, uint32_t limit, KeyRange range, Filtered to) {
  const auto* ids = static_cast<const Id*>(from.ids);
  const auto* words = static_cast<const uint32_t*>(from.words);
  const int64_t n = from.n;
  int64_t count = 0;
  int64_t i = 0;
  bool outside = false;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (hn::MaxLanes(D()) == 8) {
    const D d;
    const hn::RebindToSigned<D> signed_lanes;
    // Shifting by 2^31 turns the unsigned comparison into a signed one, which AVX2 has.
    constexpr uint32_t kHalf = 1U << 31;
    const auto shift = hn::Set(d, kHalf - range.low);
    const auto end = hn::BitCast(signed_lanes, hn::Set(d, kHalf + range.span));
    auto positions = hn::Zero(d);
    auto largest = hn::Zero(d);
    auto all_halves = hn::Zero(d);
    const auto load = [&](int64_t first) __attribute__((always_inline)) {
      const auto* halves = reinterpret_cast<const uint32_t*>(ids + first);
      auto keys = hn::LoadU(d, halves);
      if constexpr (sizeof(Id) == 8) {
        const auto more = hn::LoadU(d, halves + 8);
        all_halves = hn::Or(all_halves, hn::Or(keys, more));
        keys = hn::ConcatEven(d, more, keys);
      }
      largest = hn::Max(largest, keys);
      return keys;
    };
    // Some processors hold loads back until they know where earlier stores go, so all of a round's
    // ids are loaded first.
    while (i + 8 * kVectorsAtOnce <= n) {
      hn::Vec<D> round[kVectorsAtOnce];
#pragma GCC unroll 4
      for (int64_t k = 0; k < kVectorsAtOnce; ++k) round[k] = load(i + 8 * k);
#pragma GCC unroll 4
      for (const auto keys : round) {
        std::array<uint8_t, 8> mask;
        hn::StoreMaskBits(signed_lanes,
                          hn::Lt(hn::BitCast(signed_lanes, hn::Add(keys, shift)), end),
                          mask.data());
        const auto set_bits = hn::Load(d, kSetBits[mask[0]].data());
        const auto lanes = hn::IndicesFromVec(d, set_bits);
        hn::StoreU(hn::TableLookupLanes(keys, lanes), d, to.keys + count);
        if constexpr (kPositions) {
          hn::StoreU(hn::Add(positions, set_bits), d, to.words + count);
          positions = hn::Add(positions, hn::Set(d, 8));
        } else {
          hn::StoreU(hn::TableLookupLanes(hn::LoadU(d, words + i), lanes), d, to.words + count);
        }
        count += static_cast<int64_t>(hwy::PopCount(mask[0]));
        i += 8;
      }
    }
    const auto upper_halves = hn::OddEven(all_halves, hn::Zero(d));
    outside = !hn::AllTrue(
        d, hn::And(hn::Lt(largest, hn::Set(d, limit)), hn::Eq(upper_halves, hn::Zero(d))));
  }
#endif
  for (; i < n; ++i) {
    outside |= ids[i] >= limit;
    to.keys[count] = static_cast<uint32_t>(ids[i]);
    if constexpr (kPositions) {
      to.words[count] = static_cast<uint32_t>(i);
    } else {
      memcpy(to.words + count, words + i, sizeof(uint32_t));
    }
    count += range.contains(to.keys[count]) ? 1 : 0;
  }
  return outside ? -1 : count;
}

template <class Id>
int64_t filter(const Unfiltered& from, uint32_t limit, KeyRange range, Filtered to) {
  return from.words == nullptr ? filter_as<Id, true>(from, limit, range, to)
                               : filter_as<Id, false>(from, limit, range, to);
}

KeyFilter find_filter(int64_t id_bytes) {
  if (id_bytes == 8) return filter<uint64_t>;
  return id_bytes == 4 ? filter<uint32_t> : nullptr;
}

}  // namespace
}  // namespace keyfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keyfold::cpu {
namespace {

KEYFOLD_BUILDS(find_filter);

}  // namespace

KeyFilter key_filter(DType ids) { return KEYFOLD_DISPATCH(find_filter)(itemsize(ids)); }

}  // namespace keyfold::cpu
#endif
