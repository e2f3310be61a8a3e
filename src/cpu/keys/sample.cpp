#include "cpu/keys/sample.h"

#include "cpu/keys/reader.h"

namespace keyfold::cpu {

KeySample::KeySample(const Ids& ids, int64_t size) : size_(size), keys_(size) {
  if (size == 0) return;
  const KeyReader<uint32_t> reader(ids);
  const int64_t step = ids.values.size() / size;
  for (int64_t i = 0; i < size; ++i) {
    // Off the grid, so that ids with a period are not all met in one phase.
    reader.read(i * step + i * i * 7919 % step, 1, &keys_[i]);
  }
  std::erase(keys_, ids.rule.limit);
  was_in_order_ = std::is_sorted(keys_.begin(), keys_.end());
  std::sort(keys_.begin(), keys_.end());
}

bool KeySample::has_key_above(double part) const {
  return repeats(static_cast<int64_t>(static_cast<double>(keys_.size()) * part)) > 0;
}

double KeySample::repeated_part() const {
  return keys_.empty() ? 0 : static_cast<double>(repeats(1)) / static_cast<double>(keys_.size());
}

int64_t KeySample::repeats(int64_t distance) const {
  int64_t found = 0;
  for (int64_t i = 0; i + distance < std::ssize(keys_); ++i) {
    found += keys_[i] == keys_[i + distance] ? 1 : 0;
  }
  return found;
}

}  // namespace keyfold::cpu
