#include "cpu/keys/buckets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/keys/buckets.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <bit>

#include "cpu/runtime/isa.h"
#include "cpu/tuning.h"

HWY_BEFORE_NAMESPACE();
namespace keyfold::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using namespace hot_slot;

constexpr int kGranuleBits = 4;  // So many neighbouring keys share a bucket.

/// Granules take turns, which shares out any range of keys. The higher bits break up strides.
void find_cold(const uint32_t* HWY_RESTRICT keys, int64_t n, int bits, uint32_t dropped_key,
               uint32_t dropped_bucket, uint32_t* HWY_RESTRICT buckets) {
  const uint32_t mask = (1U << bits) - 1;
  for (int64_t i = 0; i < n; ++i) {
    uint32_t granule = keys[i] >> kGranuleBits;
    granule ^= granule >> 2 * bits;
    buckets[i] = keys[i] == dropped_key ? dropped_bucket : (granule ^ granule >> bits) & mask;
  }
}

template <class D>
HWY_INLINE void replace_hot(D d, const uint32_t* keys, const uint32_t* slots, uint32_t* buckets) {
  const auto hash = hn::Mul(hn::LoadU(d, keys), hn::Set(d, kHashFactor));
  const auto index = hn::BitCast(hn::RebindToSigned<D>(), hn::ShiftRight<32 - kSlotBits>(hash));
  const auto hot = hn::Xor(hn::GatherIndex(d, slots, index), hn::ShiftLeft<kSlotBits>(hash));
  const auto is_hot = hn::Lt(hot, hn::Set(d, kNoBucket));
  hn::StoreU(hn::IfThenElse(is_hot, hot, hn::LoadU(d, buckets)), d, buckets);
}

void find_hot(const uint32_t* keys, int64_t n, const uint32_t* slots, uint32_t* buckets) {
  const hn::ScalableTag<uint32_t> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  int64_t i = 0;
  for (; i + kLanes <= n; i += kLanes) replace_hot(d, keys + i, slots, buckets + i);
  for (; i < n; ++i) replace_hot(hn::CappedTag<uint32_t, 1>(), keys + i, slots, buckets + i);
}

}  // namespace
}  // namespace keyfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keyfold::cpu {
namespace {

KEYFOLD_BUILDS(find_cold);
KEYFOLD_BUILDS(find_hot);

using namespace hot_slot;

constexpr int kMostColdBuckets = 512;
constexpr size_t kMostHotKeys = 512;

}  // namespace

Buckets::Buckets(int workers, std::span<const uint32_t> hot_keys, uint32_t dropped_key)
    : cold_bits_(std::countr_zero(std::bit_ceil(static_cast<unsigned>(std::clamp(
          workers * tuning::kBucketsPerWorker, tuning::kLeastBuckets, kMostColdBuckets))))),
      dropped_key_(dropped_key),
      hot_slots_(hot_keys.empty() ? 0 : 1 << kSlotBits, kNoBucket) {
  for (const uint32_t key : hot_keys.first(std::min(hot_keys.size(), kMostHotKeys))) {
    const uint32_t hash = key * kHashFactor;
    uint32_t& slot = hot_slots_[hash >> (32 - kSlotBits)];
    if (slot != kNoBucket) continue;
    slot = hash << kSlotBits | static_cast<uint32_t>(size() - 1);
    hot_keys_.push_back(key);
  }
}

void Buckets::find(const uint32_t* keys, int64_t n, uint32_t* buckets) const {
  KEYFOLD_DISPATCH(find_cold)(keys, n, cold_bits_, dropped_key_, size() - 1, buckets);
  if (!hot_keys_.empty()) KEYFOLD_DISPATCH(find_hot)(keys, n, hot_slots_.data(), buckets);
}

}  // namespace keyfold::cpu
#endif
