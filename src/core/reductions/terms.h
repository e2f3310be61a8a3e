// The arithmetic before and after a fold that makes means, variances, softmaxes and positions.
#pragma once

#include "core/reductions/combine.h"
#include "core/reductions/math.h"

namespace keyfold {

/// What a fold takes in place of a value x, given its segment's `center`.
enum class Term : uint8_t { Value, SquaredDeviation, ShiftedExp, MatchPosition };

/// What becomes of a fold of n > 0 contributions.
enum class Finish : uint8_t { None, Divide, ShiftedLog };

template <class T>
KEYFOLD_PORTABLE T squared_deviation(T x, T mean) {
  return (x - mean) * (x - mean);
}

template <class T>
KEYFOLD_PORTABLE T shift_for(T largest) {
  return largest == highest<T>() || largest == lowest<T>() ? T{0} : largest;
}

template <class T>
KEYFOLD_PORTABLE T shifted_exp(T x, T largest) {
  return math::exp(x - shift_for(largest));
}

template <class T>
KEYFOLD_PORTABLE T shifted_log(T total, T largest) {
  return shift_for(largest) + math::log(total);
}

/// The minimum of these is the first position of the extreme; as in NumPy, -0 matches +0.
template <class T>
KEYFOLD_PORTABLE int64_t match_position(T x, T extreme, int64_t position) {
  return x == extreme || x != x ? position : highest<int64_t>();
}

/// total / (n - correction), or NaN if that divisor is not positive.
template <class T>
KEYFOLD_PORTABLE T divide_by_count(T total, int64_t n, double correction) {
  if constexpr (kIsComplex<T>) {
    return {divide_by_count(total.re, n, correction), divide_by_count(total.im, n, correction)};
  } else {
    const auto divisor = static_cast<T>(static_cast<double>(n) - correction);
    return divisor > 0 ? total / divisor : static_cast<T>(bit_cast<float>(uint32_t{0x7fc00000}));
  }
}

}  // namespace keyfold
