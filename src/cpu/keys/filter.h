// Selecting the positions whose keys lie in one worker's range.
#pragma once

#include "core/portable.h"
#include "keyfold/dtype.h"

namespace keyfold::cpu {

struct KeyRange {
  static KeyRange between(int64_t low, int64_t high) {
    return {static_cast<uint32_t>(low), static_cast<uint32_t>(high - low)};
  }
  int64_t high() const { return int64_t{low} + span; }
  bool contains(uint32_t key) const { return key - low < span; }

  uint32_t low = 0;
  uint32_t span = 0;
};

/// Ids that lie side by side, each with a word that travels with it.
struct Unfiltered {
  const void* ids;
  const void* words;  ///< If null, they are the positions, from 0.
  int64_t n;
};

struct Filtered {
  uint32_t* keys;  ///< Both need room for n + 8.
  uint32_t* words;
};

/// Copies the ids in `range` and their words, and returns how many there are; or -1 if some id is
/// not below `limit`.
using KeyFilter = int64_t (*)(const Unfiltered& from, uint32_t limit, KeyRange range, Filtered to);

/// For 4- and 8-byte ids; else null.
KeyFilter key_filter(DType ids);

}  // namespace keyfold::cpu
