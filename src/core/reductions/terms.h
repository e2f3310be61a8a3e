// The arithmetic before and after a fold, which makes means, variances and the like of sums.
// Both back ends reach it through visit_term and visit_finish, and name none of it themselves.
#pragma once

#include <cmath>

#include "core/reductions/combine.h"
#include "core/reductions/math.h"

namespace keyfold {

/// What a fold takes in place of a value.
enum class Term : uint8_t { Value, MatchPosition, SquaredDeviation, ShiftedExp };

/// What becomes of a fold of at least one contribution, after any division by their number.
enum class Finish : uint8_t { None, ShiftedLog };

// Each of these has a function `of`. It takes a float or a double, and perhaps the segment's
// center.

struct Unchanged {
  template <class T>
  KEYFOLD_PORTABLE static T of(T x) {
    return x;
  }
};

struct SquaredDeviation {
  template <class T>
  KEYFOLD_PORTABLE static T of(T x, T mean) {
    return (x - mean) * (x - mean);
  }
};

template <class T>
KEYFOLD_PORTABLE T shift_for(T largest) {
  return largest == highest<T>() || largest == lowest<T>() ? T{0} : largest;
}

struct ShiftedExp {
  template <class T>
  KEYFOLD_PORTABLE static T of(T x, T largest) {
    return math::exp(x - shift_for(largest));
  }
};

struct ShiftedLog {
  template <class T>
  KEYFOLD_PORTABLE static T of(T total, T largest) {
    return shift_for(largest) + math::log(total);
  }
};

/// Calls f with the term's struct. Kernels match positions as they load, which leaves no
/// arithmetic.
template <class F>
constexpr auto visit_term(Term term, F f) {
  switch (term) {
    case Term::Value:
    case Term::MatchPosition: break;
    case Term::SquaredDeviation: return f(SquaredDeviation{});
    case Term::ShiftedExp: return f(ShiftedExp{});
  }
  return f(Unchanged{});
}

template <class F>
constexpr auto visit_finish(Finish finish, F f) {
  switch (finish) {
    case Finish::None: break;
    case Finish::ShiftedLog: return f(ShiftedLog{});
  }
  return f(Unchanged{});
}

template <class Function>
concept TakesCenter = requires(float x) {
  Function::of(x, x);
};

template <class Function, class T>
KEYFOLD_PORTABLE T evaluate(T x, [[maybe_unused]] T center) {
  if constexpr (TakesCenter<Function>) {
    return Function::of(x, center);
  } else {
    return Function::of(x);
  }
}

/// As in NumPy, -0 matches +0. Where there is a NaN, that is the extreme.
template <class T>
KEYFOLD_PORTABLE bool matches_extreme(T x, T extreme) {
  return (x == extreme) | (x != x);
}

/// The minimum of these is the first position of the extreme.
template <class T>
KEYFOLD_PORTABLE int64_t match_position(T x, T extreme, int64_t position) {
  return matches_extreme(x, extreme) ? position : highest<int64_t>();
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
