// Runs a chain. Its operations are single IEEE ones, so they give the bits of the map kernels.
#include "cpu/scan/chain.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/scan/links.cpp"
#include <hwy/foreach_target.h>

#include "cpu/rows/combine-inl.h"
#include "cpu/runtime/isa.h"

HWY_BEFORE_NAMESPACE();
namespace keyfold::cpu::interpreter::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using cpu::HWY_NAMESPACE::vector_maximum;
using cpu::HWY_NAMESPACE::vector_minimum;

/// kCount vectors that cover the columns; where those are too few, the vectors overlap.
template <class D, int kCount>
class Registers {
 public:
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;
  static constexpr int64_t kLanes = hn::MaxLanes(D());

  static bool covers(int64_t columns) { return kLanes <= columns && columns <= kLanes * kCount; }

  static void run(const Chain& chain, int64_t steps) {
    Registers registers(chain.columns);
    const Link* const begin = chain.links.data();
    const Link* const end = begin + chain.links.size();
    const Link* const later_begin = begin + (chain.carries_result ? 1 : 0);
    const Link* link = begin;
    for (int64_t step = 0; step < steps; ++step, link = later_begin) {
      for (; link != end; ++link) registers.apply(*link, step);
    }
  }

 private:
  HWY_INLINE explicit Registers(int64_t columns) : last_(columns - kLanes) { clear(); }

  HWY_INLINE void clear() {
    for (V& vector : vectors_) vector = hn::Zero(D());
  }

  HWY_INLINE int64_t first_column(int index) const {
    return index == 0 ? 0 : (index == kCount - 1 ? last_ : std::min(index * kLanes, last_));
  }

  HWY_INLINE static T* row(const Link& link, int array, int64_t step) {
    const Instruction& instruction = *link.instruction;
    return reinterpret_cast<T*>(instruction.addresses[array] + step * instruction.advance[array]);
  }

  template <LinkOp kOp>
  HWY_INLINE static V compute(V r, const T* from_x, const T* from_y) {
    if constexpr (kOp == LinkOp::Negative) return hn::Neg(r);
    if constexpr (kOp == LinkOp::Absolute) return hn::Abs(r);
    if constexpr (kOp == LinkOp::Sqrt) return hn::Sqrt(r);
    const V x = hn::LoadU(D(), from_x);
    switch (kOp) {
      case LinkOp::Add: return hn::Add(r, x);
      case LinkOp::Subtract: return hn::Sub(r, x);
      case LinkOp::SubtractFrom: return hn::Sub(x, r);
      case LinkOp::Multiply: return hn::Mul(r, x);
      case LinkOp::Divide: return hn::Div(r, x);
      case LinkOp::DivideInto: return hn::Div(x, r);
      case LinkOp::Minimum: return vector_minimum(r, x);
      case LinkOp::Maximum: return vector_maximum(r, x);
      case LinkOp::Less: return hn::VecFromMask(D(), hn::Lt(r, x));
      case LinkOp::Greater: return hn::VecFromMask(D(), hn::Lt(x, r));
      case LinkOp::LessEqual: return hn::VecFromMask(D(), hn::Le(r, x));
      case LinkOp::GreaterEqual: return hn::VecFromMask(D(), hn::Le(x, r));
      case LinkOp::Select: return hn::Or(hn::And(r, x), hn::AndNot(r, hn::LoadU(D(), from_y)));
      default: return x;
    }
  }

  template <LinkOp kOp>
  HWY_INLINE void update(const Link& link, int64_t step) {
    const T* x = row(link, link.x, step);
    const T* y = kOp == LinkOp::Select ? row(link, link.x + 1, step) : x;
    T* out = row(link, 0, step);
#pragma GCC unroll 4
    for (int index = 0; index < kCount; ++index) {
      const int64_t column = first_column(index);
      vectors_[index] = compute<kOp>(vectors_[index], x + column, y + column);
      // A load or a comparison is never an instruction's last link.
      if (kOp == LinkOp::Load || (kOp >= LinkOp::Less && kOp != LinkOp::Select)) continue;
      hn::StoreU(vectors_[index], D(), out + column);
    }
  }

  HWY_INLINE void apply(const Link& link, int64_t step) {
    using enum LinkOp;
    switch (link.op) {
      case Call: run_at(*link.instruction, step); return clear();
      case Load: return update<Load>(link, step);
      case Negative: return update<Negative>(link, step);
      case Absolute: return update<Absolute>(link, step);
      case Sqrt: return update<Sqrt>(link, step);
      case Add: return update<Add>(link, step);
      case Subtract: return update<Subtract>(link, step);
      case SubtractFrom: return update<SubtractFrom>(link, step);
      case Multiply: return update<Multiply>(link, step);
      case Divide: return update<Divide>(link, step);
      case DivideInto: return update<DivideInto>(link, step);
      case Minimum: return update<Minimum>(link, step);
      case Maximum: return update<Maximum>(link, step);
      case Less: return update<Less>(link, step);
      case Greater: return update<Greater>(link, step);
      case LessEqual: return update<LessEqual>(link, step);
      case GreaterEqual: return update<GreaterEqual>(link, step);
      case Select: return update<Select>(link, step);
    }
  }

  V vectors_[kCount];
  int64_t last_;
};

template <class... Candidates>
decltype(Chain::run) first_that_covers(int64_t columns) {
  decltype(Chain::run) found = nullptr;
  ((found = found == nullptr && Candidates::covers(columns) ? Candidates::run : found), ...);
  return found;
}

template <class T>
decltype(Chain::run) chain_kernel_for(int64_t columns) {
  using One = hn::CappedTag<T, 1>;
  using Narrow = hn::CappedTag<T, 16 / sizeof(T)>;
  using Full = hn::ScalableTag<T>;
  return first_that_covers<Registers<One, 1>, Registers<Full, 2>, Registers<Full, 4>,
                           Registers<Narrow, 4>, Registers<One, 4>>(columns);
}

decltype(Chain::run) vector_chain_kernel(DType dtype, int64_t columns) {
  return dtype == DType::Float32 ? chain_kernel_for<float>(columns)
                                 : chain_kernel_for<double>(columns);
}

}  // namespace
}  // namespace keyfold::cpu::interpreter::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keyfold::cpu::interpreter {
namespace {

KEYFOLD_BUILDS(vector_chain_kernel);

}  // namespace

decltype(Chain::run) chain_kernel(DType dtype, int64_t columns) {
  return KEYFOLD_DISPATCH(vector_chain_kernel)(dtype, columns);
}

}  // namespace keyfold::cpu::interpreter
#endif
