#include "cpu/keys/renumber.h"

#include <bit>
#include <mutex>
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
  bool number(const uint32_t* keys, int64_t n, Number* numbers) {
    const std::atomic<uint64_t>* const slots = slots_.data();
    const int bits = bits_;
    for (int64_t i = 0; i < n; ++i) {
      uint64_t found = slots[home(keys[i], bits)].load(std::memory_order_relaxed);
      if (!holds(found, keys[i])) [[unlikely]] {
        found = find_or_add(keys[i]);
        if (found == 0) return false;
      }
      numbers[i] = static_cast<Number>(found);
    }
    return true;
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

  uint64_t find_or_add(uint32_t key) {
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
      if (!numbering.number(keys, size, numbers.data_as<Number>() + first)) fits = false;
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
