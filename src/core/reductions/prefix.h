// The contract of the prefix kernel, and its arithmetic, for host and device.
//
// The fold of a prefix is a nest of running loops. Level 0 loops over the elements of the current
// block of 256, level 1 over the totals of the finished blocks in the current 256^2 elements, and
// so on. The result at a position is level[d] + (... + (level[1] + level[0])), d being its depth.
#pragma once

#include "core/arrays/dtypes.h"
#include "core/reductions/math.h"
#include "keyfold/tensor.h"

namespace keyfold {

/// Scans along the last axis. The others, of which there is at least one, are independent, and go
/// from the largest stride in `out` to the smallest. No tensor is empty, and all have any strides.
struct Prefix {
  Combine combine = Combine::Sum;
  bool logarithms = false;  ///< The values of a Sum, and its results, are logarithms.
  /// A NaN in `x` contributes the identity. The accumulator is then a float or complex type.
  bool skips_nan = false;
  bool latest = false;  ///< In place of `combine`, the latest value that is not skipped wins.
  DType accumulator = DType::Float32;
  Tensor x;         ///< Of any type but float8.
  Tensor decay;     ///< Optional, for Sum: shaped like `x`, of any type but float8.
  Tensor segments;  ///< Optional vector of any integer type; a run starts wherever it changes.
  /// Optional accumulators, shaped like `x` and constant along its last axis: where the loop over
  /// each run's first block starts.
  Tensor initial;
  bool exclusive = false;
  Element first;  ///< An accumulator: what an exclusive run gives first, without `initial`.
  Tensor out;     ///< Shaped like `x`, and perhaps `x` itself.
};

/// How many elements one contribution to that level's loop stands for.
KEYFOLD_PORTABLE constexpr int64_t span_of(int level) {
  static_assert(kBlock == 1 << 8);
  return int64_t{1} << (8 * level);
}

/// The highest level in the result at `position` of a run. Those above it hold the identity, but
/// must be left out: a complex product or a decay would multiply an infinity by its 0.
KEYFOLD_PORTABLE constexpr int depth_at(int64_t position) {
  int depth = 0;
  for (; position >= kBlock; position /= kBlock) ++depth;
  return depth;
}

template <class T>
struct LogSumExp {
  using Value = T;

  KEYFOLD_PORTABLE static T identity() { return lowest<T>(); }

  KEYFOLD_PORTABLE static T apply(T so_far, T next) {
    const T larger = so_far < next ? next : so_far;
    const T smaller = so_far < next ? so_far : next;
    // The difference of equal infinities would be NaN.
    const T gap = so_far == next ? T{0} : smaller - larger;
    return larger + math::log1p(math::exp(gap));
  }
};

/// Its identity is NaN, so it skips those by itself.
template <class T>
struct Latest {
  using Value = T;

  KEYFOLD_PORTABLE static T identity() { return convert<T>(quiet_nan()); }
  KEYFOLD_PORTABLE static T apply(T so_far, T next) { return is_nan(next) ? so_far : next; }
};

/// The map from h to scale * h + offset.
template <class T>
struct Affine {
  T scale;
  T offset;
};

template <class T>
struct Decay {
  using Value = Affine<T>;

  KEYFOLD_PORTABLE static Value identity() { return {convert<T>(1), convert<T>(0)}; }

  KEYFOLD_PORTABLE static Value apply(Value so_far, Value next) {
    return {multiply(so_far.scale, next.scale),
            add(multiply(next.scale, so_far.offset), next.offset)};
  }
};

template <class Op>
inline constexpr bool kDecays = false;
template <class T>
inline constexpr bool kDecays<Decay<T>> = true;

/// What an element adds to level 0. Only a Decay looks at `decay`.
template <class Op, class T>
KEYFOLD_PORTABLE typename Op::Value contribution(T x, [[maybe_unused]] T decay) {
  if constexpr (kDecays<Op>) {
    return {decay, x};
  } else {
    return x;
  }
}

/// The fold of no values that starts from `initial`.
template <class Op, class T>
KEYFOLD_PORTABLE typename Op::Value starting_from(T initial) {
  return contribution<Op>(initial, convert<T>(1));
}

/// The part of a fold that goes to `out`.
template <class T>
KEYFOLD_PORTABLE T result_of(T value) {
  return value;
}
template <class T>
KEYFOLD_PORTABLE T result_of(Affine<T> value) {
  return value.offset;
}

template <class Op>
using AccumulatorOf = decltype(result_of(Op::identity()));

/// Calls f.operator()<Op>() with a Reduction, a LogSumExp, a Latest or a Decay.
template <class F>
decltype(auto) visit_prefix(const Prefix& prefix, F&& f) {
  if (prefix.latest) {
    return visit_inexact(prefix.accumulator,
                         [&]<class T>() { return f.template operator()<Latest<T>>(); });
  }
  if (prefix.logarithms) {
    return visit_real(prefix.accumulator,
                      [&]<class T>() { return f.template operator()<LogSumExp<T>>(); });
  }
  return visit_reduction(prefix.combine, prefix.accumulator, [&]<class Op>() {
    if constexpr (Op::kKind == Combine::Sum) {
      if (prefix.decay.has_storage()) return f.template operator()<Decay<typename Op::Value>>();
    }
    return f.template operator()<Op>();
  });
}

}  // namespace keyfold
