// The promised order of a sum, written plainly.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

namespace keyfold {

inline float reference_fold(std::span<const float> values, float start = 0) {
  if (values.size() <= 256) {
    for (const float value : values) start += value;
    return start;
  }
  std::vector<float> blocks;
  for (size_t first = 0; first < values.size(); first += 256) {
    const auto block = values.subspan(first, std::min<size_t>(256, values.size() - first));
    blocks.push_back(reference_fold(block, first == 0 ? start : 0));
  }
  return reference_fold(blocks);
}

}  // namespace keyfold
