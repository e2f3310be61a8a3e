#pragma once

#include "core/portable.h"

namespace keyfold::cpu {

inline constexpr int64_t kLineBytes = 64;

/// Starts loading the cache line `offset` bytes from `base`, which may lie outside any array.
KEYFOLD_PORTABLE void prefetch(const void* base, int64_t offset = 0) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset));
}

/// The same for a line that is read once. With `bypasses`, it displaces none in the last cache.
KEYFOLD_PORTABLE void prefetch_once(bool bypasses, const void* base, int64_t offset) {
  const auto* line = reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset);
  // Clang 14 crashes on these in a conditional expression.
  if (bypasses) {
    __builtin_prefetch(line, 0, 0);
  } else {
    __builtin_prefetch(line);
  }
}

/// Starts loading the bytes from `begin` to `end`, counted from `base`.
KEYFOLD_PORTABLE void prefetch_lines(const void* base, int64_t begin, int64_t end) {
  for (; begin < end; begin += kLineBytes) prefetch(base, begin);
}

/// Calls f(i) for each i below n, and fetch(i) before every eighth: once for each line of int64.
template <class Fetch, class F>
[[gnu::always_inline]] inline void for_each_by_lines(int64_t n, Fetch fetch, F f) {
  int64_t first = 0;
  for (; first + 8 <= n; first += 8) {
    fetch(first);
#pragma GCC unroll 8
    for (int64_t i = 0; i < 8; ++i) f(first + i);
  }
  for (; first < n; ++first) f(first);
}

}  // namespace keyfold::cpu
