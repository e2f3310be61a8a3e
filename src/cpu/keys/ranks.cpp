// Ranking few distinct values. Each worker numbers those of its share in a hash table of its own,
// and then replaces its numbers by ranks among all that any worker met.
#include <bit>
#include <vector>

#include "cpu/kernels.h"
#include "cpu/keys/reader.h"
#include "cpu/rows/convert.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

using Number = uint16_t;
static_assert(tuning::kMostHashedKeys <= UINT16_MAX);

/// Values that collide more than chance would make them are left to the sort.
constexpr int kMostProbes = 64;

class alignas(128) Numbering {
 public:
  /// Returns false if there are too many values.
  bool number(const Tensor& column, int64_t begin, int64_t end, Number* numbers) {
    const int64_t stride = column.strides()[0];
    const bool are_words = itemsize(column.dtype()) == 8 && stride == 8;
    const Converter widen = converter(column.dtype(), DType::UInt64);
    std::array<uint64_t, kKeyTile> tile;
    for (int64_t first = begin; first < end; first += kKeyTile) {
      const int64_t n = std::min(kKeyTile, end - first);
      const std::byte* given = column.data<std::byte>() + first * stride;
      if (!are_words) widen(given, stride, tile.data(), 8, n);
      const auto* words = are_words ? reinterpret_cast<const uint64_t*>(given) : tile.data();
      for (int64_t done = 0; (done = look_up(words, done, n, numbers + first)) < n; ++done) {
        if (!find_or_add(words[done], numbers[first + done])) return false;
      }
    }
    return true;
  }

  /// By number.
  const std::vector<uint64_t>& values() const { return values_; }

 private:
  struct Slot {
    uint64_t value;
    int64_t number = -1;
  };

  static uint64_t home(uint64_t value, int shift) {
    return (value ^ value >> 32) * 0x9e3779b97f4a7c15 >> shift;
  }

  /// Stops at the first value that is not in its home slot.
  int64_t look_up(const uint64_t* words, int64_t i, int64_t n, Number* numbers) const {
    const Slot* const slots = slots_.data();
    const int shift = shift_;
#pragma GCC unroll 4
    for (; i < n; ++i) {
      prefetch(words + i, kKeyTile * 4);
      const Slot slot = slots[home(words[i], shift)];
      if (slot.value != words[i] || slot.number < 0) [[unlikely]]
        break;
      numbers[i] = static_cast<Number>(slot.number);
    }
    return i;
  }

  /// The value's slot, or the empty one where it belongs, or null.
  Slot* probe(uint64_t value) {
    for (int step = 0; step < kMostProbes; ++step) {
      Slot& slot = slots_[(home(value, shift_) + step) & (slots_.size() - 1)];
      if (slot.number < 0 || slot.value == value) return &slot;
    }
    return nullptr;
  }

  bool find_or_add(uint64_t value, Number& number) {
    Slot* const slot = probe(value);
    if (slot == nullptr) return false;
    if (slot->number < 0) {
      if (std::ssize(values_) == tuning::kMostHashedKeys) return false;
      *slot = {value, std::ssize(values_)};
      values_.push_back(value);
    }
    number = static_cast<Number>(slot->number);
    const int64_t wanted =
        std::min(std::ssize(values_) * tuning::kSlotsPerHashedKey, tuning::kMostHashSlots);
    return wanted <= std::ssize(slots_) || grow();
  }

  bool grow() {
    slots_.assign(4 * slots_.size(), {});
    shift_ -= 2;
    for (int64_t number = 0; number < std::ssize(values_); ++number) {
      Slot* const slot = probe(values_[number]);
      if (slot == nullptr) return false;
      *slot = {values_[number], number};
    }
    return true;
  }

  int shift_ = 64 - 10;
  std::vector<Slot> slots_ = std::vector<Slot>(1 << 10);
  std::vector<uint64_t> values_;
};

}  // namespace

std::optional<Ids> rank_if_few(const Tensor& values) {
  const int64_t n = values.size();
  const int workers = workers_for(n, tuning::kHashedValuesPerWorker);
  const Tensor ranks = allocate_scratch({n}, DType::UInt16);
  auto* const numbers = ranks.data_as<Number>();
  std::vector<Numbering> numberings(workers);
  std::atomic<bool> are_few = true;
  parallel_ranges(workers, n, [&](int worker, int64_t begin, int64_t end) {
    if (!numberings[worker].number(values, begin, end, numbers)) are_few = false;
  });
  if (!are_few) return std::nullopt;

  const uint64_t sign = is_signed_integer(values.dtype()) ? uint64_t{1} << 63 : 0;
  const auto before = [sign](uint64_t a, uint64_t b) { return (a ^ sign) < (b ^ sign); };
  std::vector<uint64_t> all;
  for (const Numbering& each : numberings)
    all.insert(all.end(), each.values().begin(), each.values().end());
  std::sort(all.begin(), all.end(), before);
  all.erase(std::unique(all.begin(), all.end()), all.end());
  if (std::ssize(all) > tuning::kMostHashedKeys) return std::nullopt;

  parallel_ranges(workers, n, [&](int worker, int64_t begin, int64_t end) {
    std::vector<Number> by_number;
    for (const uint64_t value : numberings[worker].values()) {
      by_number.push_back(static_cast<Number>(
          std::lower_bound(all.begin(), all.end(), value, before) - all.begin()));
    }
    const Number* const rank_of = by_number.data();
#pragma GCC unroll 8
    for (int64_t i = begin; i < end; ++i) numbers[i] = rank_of[numbers[i]];
  });
  return Ids{ranks, {.limit = std::ssize(all)}, {"columns", ranks.shape()}};
}

}  // namespace keyfold::cpu
