#include "cpu/keys/renumber.h"

#include <bit>
#include <mutex>
#include <numeric>
#include <vector>

#include "core/arrays/dtypes.h"
#include "cpu/keys/reader.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

using Number = uint16_t;
constexpr Number kNoNumber = 0xffff;
static_assert(tuning::kMostRenumberedKeys < kNoNumber);

/// A hash table that all workers read without a lock. A slot holds key + 1 above its number, or 0.
class Numbering {
 public:
  Numbering(uint32_t dropped, int64_t most_keys)
      : most_keys_(most_keys),
        bits_(static_cast<int>(std::bit_width(static_cast<uint64_t>(most_keys))) + 2),
        slots_(size_t{1} << bits_) {
    slots_[home(dropped, bits_)] = entry(dropped, kNoNumber);
  }

  /// Returns false if there are too many keys.
  template <class FetchAhead>
  bool number(const uint32_t* keys, int64_t n, Number* numbers, FetchAhead fetch_ahead) {
    const std::atomic<uint64_t>* const slots = slots_.data();
    const int bits = bits_;
    bool fits = true;
    for_each_by_lines(n, fetch_ahead, [&](int64_t i) {
      const uint32_t key = keys[i];
      uint64_t found = slots[home(key, bits)].load(std::memory_order_relaxed);
      if (!holds(found, key)) [[unlikely]] {
        found = fits ? find_or_add(key) : 0;
        fits = found != 0;
      }
      numbers[i] = static_cast<Number>(found);
    });
    return fits;
  }

  const std::vector<uint32_t>& keys() const { return keys_; }

 private:
  static uint64_t home(uint32_t key, int bits) { return key * 0x9e3779b97f4a7c15 >> (64 - bits); }
  static uint64_t entry(uint32_t key, uint64_t number) { return uint64_t{key + 1} << 32 | number; }
  static bool holds(uint64_t entry, uint32_t key) { return entry >> 32 == key + 1; }

  /// The key's slot, or the empty one where it belongs.
  std::atomic<uint64_t>& probe(uint32_t key) {
    for (uint64_t slot = home(key, bits_);; slot = (slot + 1) & (slots_.size() - 1)) {
      const uint64_t found = slots_[slot];
      if (found == 0 || holds(found, key)) return slots_[slot];
    }
  }

  [[gnu::noinline]] uint64_t find_or_add(uint32_t key) {
    if (const uint64_t found = probe(key); holds(found, key)) return found;
    const std::lock_guard lock(mutex_);
    std::atomic<uint64_t>& slot = probe(key);
    if (slot == 0 && std::ssize(keys_) < most_keys_) {
      slot = entry(key, keys_.size());
      keys_.push_back(key);
    }
    return slot;
  }

  int64_t most_keys_;
  int bits_;
  std::vector<std::atomic<uint64_t>> slots_;
  std::mutex mutex_;
  std::vector<uint32_t> keys_;
};

}  // namespace

bool may_renumber(int64_t ids, int64_t limit) {
  return ids >= tuning::kFewestIdsToSample && limit >= tuning::kFewestKeysToRenumber &&
         limit <= highest<int32_t>() && limit * tuning::kMostIdsPerRenumberedKey >= ids;
}

std::optional<Renumbered> guess_low_keys(const Ids& ids, const KeySample& sample) {
  if (sample.keys().empty()) return std::nullopt;
  const int64_t bound = 2 * int64_t{sample.keys().back()} + 1;
  if (bound > std::min(tuning::kMostRenumberedKeys, ids.rule.limit)) return std::nullopt;
  Ids low = ids;
  low.rule = {
      .limit = bound, .low = ids.rule.low, .drop_below = ids.rule.drop_below && !ids.rule.wrap};
  const Tensor keys = allocate({bound}, DType::UInt32);
  std::iota(keys.data_as<uint32_t>(), keys.data_as<uint32_t>() + bound, 0);
  return Renumbered{low, {keys, {.limit = ids.rule.limit}}};
}

std::optional<Renumbered> try_renumber(const Ids& ids) {
  const int64_t n = ids.values.size();
  const KeyReader<uint32_t> reader(ids);
  Numbering numbering(
      static_cast<uint32_t>(ids.rule.limit),
      std::clamp(n / tuning::kIdsPerNewKey, tuning::kUsualSample, tuning::kMostRenumberedKeys));
  const Tensor numbers = allocate_scratch({n}, DType::UInt16);
  std::atomic<bool> fits = true;
  parallel_ranges(workers_for(n, tuning::kIdsPerWorker), n, [&](int, int64_t begin, int64_t end) {
    for_each_key_tile(reader, begin, end, [&](int64_t first, int64_t size, const uint32_t* keys) {
      const auto fetch_ahead = [reader, first](int64_t i) { reader.fetch_ahead(first + i); };
      if (!numbering.number(keys, size, numbers.data_as<Number>() + first, fetch_ahead))
        fits = false;
      return fits.load();
    });
  });
  if (!fits) return std::nullopt;
  const Tensor keys = allocate({std::ssize(numbering.keys())}, DType::UInt32);
  std::copy(numbering.keys().begin(), numbering.keys().end(), keys.data_as<uint32_t>());
  return Renumbered{{numbers, {.limit = keys.size(), .drop_above = true}},
                    {keys, {.limit = ids.rule.limit}}};
}

}  // namespace keyfold::cpu
