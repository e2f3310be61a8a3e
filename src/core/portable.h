// What lets one definition serve the CPU's kernels and the GPU's.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define KEYFOLD_PORTABLE __host__ __device__ __forceinline__
#else
#define KEYFOLD_PORTABLE inline __attribute__((always_inline))
#endif

namespace keyfold {

using std::int16_t;
using std::int32_t;
using std::int64_t;
using std::int8_t;
using std::uint16_t;
using std::uint32_t;
using std::uint64_t;
using std::uint8_t;

template <class To, class From>
KEYFOLD_PORTABLE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

KEYFOLD_PORTABLE constexpr int64_t ceil_div(int64_t a, int64_t b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

KEYFOLD_PORTABLE constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace keyfold
