#include "cpu/keys/reader.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/keys/reader.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/arrays/dtypes.h"
#include "cpu/runtime/isa.h"

HWY_BEFORE_NAMESPACE();
namespace keyfold::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kBytesAhead = 4096;

/// Subtracts `low`, and tells whether every result lies in [0, last], from sign bits alone.
template <class Word, class Id, class Key>
HWY_INLINE bool narrow_as(const Id* HWY_RESTRICT ids, int64_t step, int64_t n, Word low, Word last,
                          Key* HWY_RESTRICT keys) {
  Word signs = 0;
  for (int64_t i = 0; i < n; ++i) {
    const auto id = static_cast<Word>(ids[i * step]);  // NOLINT(bugprone-signed-char-misuse)
    const Word key = id - low;
    signs |= key | (last - key) | (std::is_unsigned_v<Id> ? id : 0);
    keys[i] = static_cast<Key>(key);
  }
  return signs >> (8 * sizeof(Word) - 1) == 0;
}

/// The same for the commonest ids, in half the operations.
HWY_INLINE bool narrow_int64(const int64_t* ids, int64_t n, const IdRule& rule, uint32_t* keys) {
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<uint32_t> d;
  const hn::Repartition<int64_t, decltype(d)> wide;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const auto shift = hn::Neg(hn::Set(wide, rule.low));
  auto largest = hn::Zero(d);
  auto all_halves = hn::Zero(d);
#pragma GCC unroll 2
  for (; i + kLanes <= n; i += kLanes) {
    prefetch(ids + i, kBytesAhead);
    if (kLanes > 8) prefetch(ids + i, kBytesAhead + kLineBytes);
    const auto left = hn::BitCast(d, hn::Add(shift, hn::LoadU(wide, ids + i)));
    const auto right = hn::BitCast(d, hn::Add(shift, hn::LoadU(wide, ids + i + kLanes / 2)));
    const auto lower_halves = hn::ConcatEven(d, right, left);
    all_halves = hn::Or(all_halves, hn::Or(left, right));
    largest = hn::Max(largest, lower_halves);
    hn::StoreU(lower_halves, d, keys + i);
  }
  const auto limit = hn::Set(d, static_cast<uint32_t>(std::min<int64_t>(rule.limit, UINT32_MAX)));
  const auto upper_halves = hn::OddEven(all_halves, hn::Zero(d));
  if (!hn::AllTrue(d, hn::And(hn::Lt(largest, limit), hn::Eq(upper_halves, hn::Zero(d))))) {
    return false;
  }
#endif
  return narrow_as<uint64_t>(ids + i, 1, n - i, rule.low, rule.limit - 1, keys + i);
}

template <class Id, class Key>
bool narrow(const void* data, int64_t stride, int64_t n, const IdRule& rule, Key* keys) {
  const auto* ids = static_cast<const Id*>(data);
  constexpr int64_t kSize = sizeof(Id);
  if (stride == kSize) {
    if constexpr (std::is_same_v<Id, int64_t> && sizeof(Key) == 4) {
      return narrow_int64(ids, n, rule, keys);
    } else if constexpr (kSize == 8) {
      return narrow_as<uint64_t>(ids, 1, n, rule.low, rule.limit - 1, keys);
    } else if (rule.low == 0) {
      const int64_t last = std::min<int64_t>(rule.limit - 1, highest<int32_t>());
      return narrow_as<uint32_t>(ids, 1, n, 0, static_cast<uint32_t>(last), keys);
    }
  }
  return narrow_as<uint64_t>(ids, stride / kSize, n, rule.low, rule.limit - 1, keys);
}

template <class Key>
typename KeyReader<Key>::Narrow narrower(DType dtype) {
  return visit_integer(dtype, []<class Id>() { return &narrow<Id, Key>; });
}

KeyReader<uint32_t>::Narrow narrower32(DType dtype) { return narrower<uint32_t>(dtype); }
KeyReader<uint64_t>::Narrow narrower64(DType dtype) { return narrower<uint64_t>(dtype); }

}  // namespace
}  // namespace keyfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keyfold::cpu {
namespace {

KEYFOLD_BUILDS(narrower32);
KEYFOLD_BUILDS(narrower64);

const std::byte* address_of(const Ids& ids, int64_t position) {
  return ids.values.data<std::byte>() + position * ids.values.strides()[0];
}

}  // namespace

void reject_first(std::span<const Ids> entries, const IdLabel& label) {
  const DType dtype = entries[0].values.dtype();
  const int64_t n = entries[0].values.size();
  visit_integer(dtype, [&]<class Id>() {
    for (int64_t i = 0, position = 0; i < n; ++i) {
      for (const Ids& ids : entries) {
        const auto* id = reinterpret_cast<const Id*>(address_of(ids, i));
        if (ids.rule.key(*id) == kRejected) reject_id(label, ids.rule, position, dtype, id);
        ++position;
      }
    }
  });
  fail<IndexError>(label.argument,
                   " changed during the call; keep other threads from writing to it");
}

template <class Key>
KeyReader<Key>::KeyReader(const Ids& ids, Key dropped) : ids_(ids), dropped_(dropped) {
  if constexpr (sizeof(Key) == 4) {
    narrow_ = KEYFOLD_DISPATCH(narrower32)(ids.values.dtype());
  } else {
    narrow_ = KEYFOLD_DISPATCH(narrower64)(ids.values.dtype());
  }
}

template <class Key>
void KeyReader<Key>::read(int64_t first, int64_t n, Key* keys) const {
  const std::byte* data = address_of(ids_, first);
  const int64_t stride = ids_.values.strides()[0];
  if (narrow_(data, stride, n, ids_.rule, keys)) return;

  const IdRule rule = ids_.rule;
  const Key dropped = dropped_;
  bool rejected = false;
  visit_integer(ids_.values.dtype(), [&]<class Id>() {
    for (int64_t i = 0; i < n; ++i) {
      const int64_t key = rule.key(*reinterpret_cast<const Id*>(data + i * stride));
      rejected |= key == kRejected;
      keys[i] = key < 0 ? dropped : static_cast<Key>(key);
    }
  });
  if (rejected) reject_first({&ids_, 1}, ids_.label);
}

template class KeyReader<uint32_t>;
template class KeyReader<uint64_t>;

}  // namespace keyfold::cpu
#endif
