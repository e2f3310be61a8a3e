// The promised order and the reductions that follow it, defined once for host and device.
#pragma once

#include <type_traits>

#include "core/arrays/element.h"
#include "core/portable.h"

namespace keyfold {

/// Contributions are folded in blocks of this many. Changing it changes results.
inline constexpr int64_t kBlock = 256;

enum class Combine : uint8_t { Sum, Prod, Min, Max };

/// Whether the result is one of the values, whatever their order.
KEYFOLD_PORTABLE constexpr bool is_extreme(Combine combine) {
  switch (combine) {
    case Combine::Sum:
    case Combine::Prod: break;
    case Combine::Min:
    case Combine::Max: return true;
  }
  return false;
}

template <class T>
KEYFOLD_PORTABLE T add(T a, T b) {
  if constexpr (kIsComplex<T>) {
    return {a.re + b.re, a.im + b.im};
  } else if constexpr (std::is_integral_v<T>) {
    using Unsigned = std::make_unsigned_t<decltype(a + b)>;
    return static_cast<T>(static_cast<Unsigned>(a) + static_cast<Unsigned>(b));
  } else {
    return a + b;
  }
}

template <class Float>
using BitsOf = std::conditional_t<sizeof(Float) == 4, uint32_t, uint64_t>;

template <class T>
KEYFOLD_PORTABLE T multiply(T a, T b) {
  if constexpr (kIsComplex<T>) {
    // GCC 12 fuses a subtraction beside an addition into multiply-adds even with contraction off.
    // Flipping the sign as a bit gives the same value, and hides that pattern.
    using Bits = BitsOf<decltype(a.im)>;
    const auto minus_im = bit_cast<decltype(a.im)>(bit_cast<Bits>(a.im) ^ ~(~Bits{0} >> 1));
    return {a.re * b.re + minus_im * b.im, a.re * b.im + a.im * b.re};
  } else if constexpr (std::is_integral_v<T>) {
    using Unsigned = std::make_unsigned_t<decltype(a * b)>;
    return static_cast<T>(static_cast<Unsigned>(a) * static_cast<Unsigned>(b));
  } else {
    return a * b;
  }
}

/// NaN propagates, and -0 is below +0.
template <class T>
KEYFOLD_PORTABLE T minimum(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    // Both picks agree unless the values are zeros or unordered; OR then keeps the sign or the NaN.
    return bit_cast<T>(bit_cast<BitsOf<T>>(a < b ? a : b) | bit_cast<BitsOf<T>>(b < a ? b : a));
  } else {
    return b < a ? b : a;
  }
}

template <class T>
KEYFOLD_PORTABLE T maximum(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return -minimum(-a, -b);
  } else {
    return a < b ? b : a;
  }
}

/// Infinity, or an integer type's largest value.
template <class T>
KEYFOLD_PORTABLE T highest() {
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(bit_cast<float>(uint32_t{0x7f800000}));
  } else {
    return static_cast<T>(~uint64_t{0} >> (64 - 8 * sizeof(T) + (std::is_signed_v<T> ? 1 : 0)));
  }
}

template <class T>
KEYFOLD_PORTABLE T lowest() {
  if constexpr (std::is_floating_point_v<T>) {
    return -highest<T>();
  } else {
    return static_cast<T>(~highest<T>());
  }
}

/// A reduction over accumulators of type T.
template <Combine kCombine, class T>
struct Reduction {
  using Value = T;
  static constexpr Combine kKind = kCombine;
  /// Whether the order of contributions can change the result.
  static constexpr bool kOrdered = !std::is_integral_v<T> && !is_extreme(kCombine);

  KEYFOLD_PORTABLE static T identity() {
    if constexpr (kCombine == Combine::Min) {
      return highest<T>();
    } else if constexpr (kCombine == Combine::Max) {
      return lowest<T>();
    } else {
      static_assert(kCombine == Combine::Sum || kCombine == Combine::Prod);
      return convert<T>(kCombine == Combine::Prod ? 1 : 0);
    }
  }

  KEYFOLD_PORTABLE static T apply(T so_far, T next) {
    if constexpr (kCombine == Combine::Sum) {
      return add(so_far, next);
    } else if constexpr (kCombine == Combine::Prod) {
      return multiply(so_far, next);
    } else if constexpr (kCombine == Combine::Min) {
      return minimum(so_far, next);
    } else {
      static_assert(kCombine == Combine::Max);
      return maximum(so_far, next);
    }
  }
};

}  // namespace keyfold
