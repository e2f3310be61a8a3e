#include "cpu/keys/sample.h"

#include "cpu/keys/reader.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {

KeySample::KeySample(const Ids& ids, int64_t size) : size_(size), keys_(size) {
  if (size == 0) return;
  const KeyReader<uint32_t> reader(ids);
  const int64_t step = ids.values.size() / size;
  // Off the grid, so that ids with a period are not all met in one phase.
  const auto position = [step](int64_t i) { return i * step + i * i * 7919 % step; };
  for (int64_t i = 0; i < size; ++i) reader.fetch(position(i));
  for (int64_t i = 0; i < size; ++i) reader.read(position(i), 1, &keys_[i]);
  std::erase(keys_, ids.rule.limit);
  was_in_order_ = std::is_sorted(keys_.begin(), keys_.end());
  if (!was_in_order_) std::sort(keys_.begin(), keys_.end());
}

bool KeySample::has_key_above(double part) const {
  return repeats(static_cast<int64_t>(static_cast<double>(keys_.size()) * part)) > 0;
}

double KeySample::repeated_part() const {
  return keys_.empty() ? 0 : static_cast<double>(repeats(1)) / static_cast<double>(keys_.size());
}

bool KeySample::has_few_keys() const {
  const auto all = frequencies();
  const auto met_once =
      std::count_if(all.begin(), all.end(), [](auto each) { return each.first == 1; });
  return static_cast<double>(met_once) < tuning::kMostUnmetPart * static_cast<double>(keys_.size());
}

std::vector<uint32_t> KeySample::hot_keys(int workers) const {
  const int64_t least =
      std::max(size_ / (workers * tuning::kHotKeysPerShare), tuning::kLeastHotSamples);
  auto all = frequencies();
  std::erase_if(all, [&](auto each) { return each.first < least; });
  std::sort(all.rbegin(), all.rend());
  std::vector<uint32_t> keys(all.size());
  std::transform(all.begin(), all.end(), keys.begin(), [](auto each) { return each.second; });
  return keys;
}

std::vector<std::pair<int64_t, uint32_t>> KeySample::frequencies() const {
  std::vector<std::pair<int64_t, uint32_t>> all;
  for (const uint32_t key : keys_) {
    if (all.empty() || all.back().second != key) all.emplace_back(0, key);
    ++all.back().first;
  }
  return all;
}

int64_t sample_size(int64_t ids, int workers) {
  return std::min(ids / tuning::kIdsPerSampledKey,
                  std::max(tuning::kUsualSample, workers * tuning::kSampledKeysPerWorker));
}

int64_t KeySample::repeats(int64_t distance) const {
  int64_t found = 0;
  for (int64_t i = 0; i + distance < std::ssize(keys_); ++i) {
    found += keys_[i] == keys_[i + distance] ? 1 : 0;
  }
  return found;
}

}  // namespace keyfold::cpu
