// Selecting the positions whose keys lie in one worker's range.
#pragma once

#include "core/portable.h"
#include "keyfold/dtype.h"

namespace keyfold::cpu {

struct KeyRange {
  uint32_t low = 0;
  uint32_t span = 0;
};

/// Writes the indices of the keys in `range` to `picks`, which needs room for n + 8, and returns
/// how many there are. n is at most 65536.
using Picker = int64_t (*)(const uint32_t* keys, int64_t n, KeyRange range, uint16_t* picks);
Picker picker();

struct Sifted {
  uint32_t* keys;  ///< Both need room for n + 8.
  uint32_t* values;
};

/// Copies the contiguous ids in `range`, and their 4-byte values, and returns how many there are;
/// or -1 if some id is not below `limit`. It prefetches what follows both.
using Sifter = int64_t (*)(const void* ids, const void* values, int64_t n, uint32_t limit,
                           KeyRange range, Sifted to);

/// For 4- and 8-byte ids; else null.
Sifter sifter(DType ids);

}  // namespace keyfold::cpu
