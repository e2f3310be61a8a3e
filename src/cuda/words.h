// Moving elements without looking at them, in the widest words that their addresses allow.
#pragma once

#include <cuda_runtime.h>

#include <initializer_list>

#include "core/portable.h"

namespace keyfold::cuda {

inline constexpr int64_t kWidestWord = 16;

/// The largest power of two, up to kWidestWord, that divides all these sizes and addresses.
inline int64_t common_word(std::initializer_list<int64_t> numbers) {
  int64_t bits = kWidestWord;
  for (const int64_t number : numbers) bits |= number;
  return bits & -bits;
}

inline int64_t address_of(const void* pointer) { return reinterpret_cast<intptr_t>(pointer); }

/// Calls f.operator()<Word>() with a type of that size and alignment.
template <class F>
void visit_word(int64_t bytes, F&& f) {
  switch (bytes) {
    case 1: return f.template operator()<uint8_t>();
    case 2: return f.template operator()<uint16_t>();
    case 4: return f.template operator()<uint32_t>();
    case 8: return f.template operator()<uint64_t>();
    default: return f.template operator()<uint4>();
  }
}

}  // namespace keyfold::cuda
