// The arithmetic before and after a fold, which makes means, variances and the like of sums.
// Both back ends reach it through visit_term and visit_finish, and name none of it themselves.
#pragma once

#include <cmath>

#include "core/reductions/combine.h"
#include "core/reductions/math.h"

namespace keyfold {

/// What a fold takes in place of a value. The last four are marks: see `mark`.
enum class Term : uint8_t {
  Value,
  SquaredDeviation,
  ShiftedExp,
  One,
  Truth,
  Position,
  MatchPosition
};

KEYFOLD_PORTABLE constexpr bool is_mark(Term term) { return term >= Term::One; }
KEYFOLD_PORTABLE constexpr bool takes_positions(Term term) { return term >= Term::Position; }

/// What becomes of a fold of at least one contribution, after any division by their number.
enum class Finish : uint8_t { None, ShiftedLog, Root };

// Each of these has a function `of`. It takes a float or a double, and perhaps the segment's
// center.

struct Unchanged {
  template <class T>
  KEYFOLD_PORTABLE static T of(T x) {
    return x;
  }
};

/// Its second operand is the weight.
struct Weighed {
  template <class T>
  KEYFOLD_PORTABLE static T of(T x, T weight) {
    return multiply(weight, x);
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

struct Root {
  template <class T>
  KEYFOLD_PORTABLE static T of(T total) {
    return std::sqrt(total);
  }
};

/// Calls f with the term's struct. Kernels make marks as they load, which leaves no arithmetic.
template <class F>
constexpr auto visit_term(Term term, F f) {
  switch (term) {
    case Term::Value:
    case Term::One:
    case Term::Truth:
    case Term::Position:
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
    case Finish::Root: return f(Root{});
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

/// The Int64 that a mark makes of a value, of any type that kernels compute in.
template <class T>
KEYFOLD_PORTABLE int64_t mark(Term term, T x, [[maybe_unused]] T center, int64_t position) {
  if constexpr (kIsComplex<T>) {
    if (term == Term::Truth) return (x.re != 0) | (x.im != 0);
  } else {
    if (term == Term::Truth) return x != 0;
    if (term == Term::MatchPosition) return match_position(x, center, position);
  }
  return term == Term::One ? 1 : position;
}

/// total / (n - correction), or NaN if that divisor is not positive.
template <class T>
KEYFOLD_PORTABLE T divide_by_count(T total, int64_t n, double correction) {
  if constexpr (kIsComplex<T>) {
    return {divide_by_count(total.re, n, correction), divide_by_count(total.im, n, correction)};
  } else {
    const auto divisor = static_cast<T>(static_cast<double>(n) - correction);
    return divisor > 0 ? total / divisor : static_cast<T>(quiet_nan());
  }
}

}  // namespace keyfold
