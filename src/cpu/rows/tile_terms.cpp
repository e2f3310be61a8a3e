#include "cpu/rows/tile_terms.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/rows/tile_terms.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/runtime/isa.h"

HWY_BEFORE_NAMESPACE();
namespace keyfold::cpu::HWY_NAMESPACE {
namespace {

template <class T>
T identity_of(Combine combine) {
  if constexpr (kIsComplex<T>) {
    return convert<T>(combine == Combine::Prod ? 1 : 0);
  } else {
    return visit_combine(combine,
                         []<Combine kCombine>() { return Reduction<kCombine, T>::identity(); });
  }
}

/// Calls f(i, is_kept) for n values. A loop without `where` reads no bytes, and is twice as fast.
template <class T, class F>
HWY_INLINE void for_each_value(const T* HWY_RESTRICT values, const uint8_t* HWY_RESTRICT where,
                               bool skips_nan, int64_t n, F f) {
  const bool keeps_nan = !skips_nan;
  if (where != nullptr) {
    for (int64_t i = 0; i < n; ++i) f(i, (where[i] != 0) & (keeps_nan | !is_nan(values[i])));
  } else if (skips_nan) {
    for (int64_t i = 0; i < n; ++i) f(i, !is_nan(values[i]));
  } else {
    for (int64_t i = 0; i < n; ++i) f(i, true);
  }
}

template <class Function, class T, bool kPaired = false>
void make_terms(const Fold& fold, const TermSource& source, void* to) {
  const T* HWY_RESTRICT values = static_cast<const T*>(source.values);
  const T* HWY_RESTRICT operands = static_cast<const T*>(source.operands);
  T* HWY_RESTRICT terms = static_cast<T*>(to);
  const T identity = identity_of<T>(fold.combine);
  const auto make = [=](int64_t i, bool is_kept) __attribute__((always_inline)) {
    const T operand = TakesCenter<Function> ? operands[i] : convert<T>(1);
    const T term = evaluate<Function>(values[i], operand);
    if constexpr (kPaired) {
      terms[2 * i] = is_kept ? term : 0;
      terms[2 * i + 1] = is_kept ? operand : 0;
    } else {
      terms[i] = is_kept ? term : identity;
    }
  };
  for_each_value(values, source.where, fold.skips_nan, source.rows * source.width, make);
}

template <Term kTerm, class T>
void make_marks(const Fold& fold, const TermSource& source, void* to) {
  const T* HWY_RESTRICT values = static_cast<const T*>(source.values);
  const T* HWY_RESTRICT centers = static_cast<const T*>(source.operands);
  int64_t* HWY_RESTRICT marks = static_cast<int64_t*>(to);
  const int64_t n = source.rows * source.width;
  // Each mark starts as its position, so that the loop after this one is flat.
  if (takes_positions(kTerm) && source.width == 1) {
    std::copy_n(source.positions, n, marks);
  } else if (takes_positions(kTerm)) {
    for (int64_t row = 0; row < source.rows; ++row) {
      std::fill_n(marks + row * source.width, source.width, source.positions[row]);
    }
  }
  const auto identity = identity_of<int64_t>(fold.combine);
  const auto make = [=](int64_t i, bool is_kept) __attribute__((always_inline)) {
    const int64_t made = mark(kTerm, values[i], kTerm == Term::MatchPosition ? centers[i] : T{},
                              takes_positions(kTerm) ? marks[i] : 0);
    marks[i] = is_kept ? made : identity;
  };
  for_each_value(values, source.where, fold.skips_nan, n, make);
}

template <class T>
TermMaker find_for(const Fold& fold) {
  // Neither a mark nor a product of integers depends on their being signed.
  using Signed = std::conditional_t<std::is_same_v<T, uint64_t>, int64_t, T>;
  if (fold.term == Term::One) return make_marks<Term::One, Signed>;
  if (fold.term == Term::Truth) return make_marks<Term::Truth, Signed>;
  if (fold.term == Term::Position) return make_marks<Term::Position, Signed>;
  if (fold.term == Term::MatchPosition) return make_marks<Term::MatchPosition, Signed>;
  const bool weighted = fold.weights.has_storage();
  if constexpr (std::is_floating_point_v<T>) {
    if (fold.paired)
      return weighted ? make_terms<Weighed, T, true> : make_terms<Unchanged, T, true>;
    if (!weighted) {
      return visit_term(fold.term,
                        []<class Function>(Function) { return &make_terms<Function, T>; });
    }
  }
  return weighted ? make_terms<Weighed, Signed> : make_terms<Unchanged, T>;
}

TermMaker find_maker(const Fold& fold) {
  return visit_accumulator(fold.value_type(), [&]<class T>() { return find_for<T>(fold); });
}

}  // namespace
}  // namespace keyfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keyfold::cpu {
namespace {

KEYFOLD_BUILDS(find_maker);

}  // namespace

TermMaker term_maker(const Fold& fold) { return KEYFOLD_DISPATCH(find_maker)(fold); }

}  // namespace keyfold::cpu
#endif
