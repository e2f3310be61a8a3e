#pragma once

#include "core/portable.h"

namespace keyfold::cpu {

inline constexpr int64_t kLineBytes = 64;

/// Starts loading the cache line `offset` bytes from `base`, which may lie outside any array.
KEYFOLD_PORTABLE void prefetch(const void* base, int64_t offset = 0) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset));
}

}  // namespace keyfold::cpu
