// Elementwise kernels: plain loops, which the compiler vectorises for each instruction set.
#include <utility>

#include "core/scan/elementwise.h"
#include "cpu/scan/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/scan/maps.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/runtime/isa.h"

HWY_BEFORE_NAMESPACE();
namespace keyfold::cpu::interpreter::HWY_NAMESPACE {
namespace {

namespace ew = elementwise;

template <class T>
HWY_INLINE T multiply_add(T a, T b, T c) {
  return a * b + c;
}

template <class T>
HWY_INLINE T same(T x) {
  return x;
}

template <auto kCompare, class T>
HWY_INLINE T choose(T a, T b, T c, T d) {
  return ew::where(kCompare(a, b), c, d);
}

template <auto kFunction, int kScalar, class Result, class... Operands, size_t... kIndex>
HWY_INLINE void map_rows(const Nest& nest, std::byte* out, std::array<const std::byte*, 4> in,
                         Result (*)(Operands...), std::index_sequence<kIndex...>) {
  constexpr int64_t kVectorBytes = std::max<int64_t>(16, HWY_LANES(uint8_t));
  constexpr int64_t kLanes = kVectorBytes / std::min({sizeof(Result), sizeof(Operands)...});
  constexpr int64_t kGroup = std::min<int64_t>(kLanes, 16);
  const int64_t columns = nest.columns.length;
  const auto element = [&](int64_t j) HWY_ATTR __attribute__((always_inline)) {
    reinterpret_cast<Result*>(out)[j] =
        kFunction(reinterpret_cast<const Operands*>(in[kIndex])[int{kIndex} == kScalar ? 0 : j]...);
  };
  for (int64_t rows = nest.rows.length;;) {
    if (HWY_LIKELY(columns >= kGroup)) {
      // Whole groups only, so that there is no scalar tail: the last one overlaps its neighbour.
      for (int64_t first = 0, count = columns;; first = columns - kGroup, count = kGroup) {
        const int64_t whole = count & -kGroup;
#ifndef __clang__
#pragma GCC ivdep
#endif
        for (int64_t j = 0; j < whole; ++j) element(first + j);
        if (HWY_LIKELY(whole == count)) break;
      }
    } else {
#pragma GCC unroll 1
      for (int64_t j = 0; j < columns; ++j) {
        element(j);
        keep_scalar();
      }
    }
    if (--rows == 0) return;
    out += nest.rows.strides[0];
    ((in[kIndex] += nest.rows.strides[1 + kIndex]), ...);
  }
}

template <class Result, class... Operands>
std::index_sequence_for<Operands...> operand_indices(Result (*)(Operands...));

template <auto kFunction, int kScalar = kNoScalar>
void map(const Nest& nest, std::byte* out, const std::byte* a, const std::byte* b,
         const std::byte* c, const std::byte* d) {
  map_rows<kFunction, kScalar>(nest, out, {a, b, c, d}, decltype(kFunction){},
                               decltype(operand_indices(kFunction)){});
}

template <auto kFunction>
Kernel map_with_scalar(int scalar) {
  if (scalar == kNoScalar) return map<kFunction>;
  return scalar == 0 ? map<kFunction, 0> : scalar == 1 ? map<kFunction, 1> : nullptr;
}

/// Gives ew::power's bits if every exponent is 3, and no cube is so near the middle between two
/// floats that the error of ew::power could decide. Otherwise it returns false.
HWY_INLINE bool try_cubes(float* HWY_RESTRICT out, const float* x, const float* y, int64_t count) {
  constexpr double kDoubt = 0x1p-41;
  int32_t is_unsure = 0;
  for (int64_t j = 0; j < count; ++j) {
    const double cube = double{x[j]} * x[j] * x[j];
    const auto inner = static_cast<float>(cube * (1 - kDoubt));
    is_unsure |= static_cast<int32_t>(inner != static_cast<float>(cube * (1 + kDoubt))) |
                 static_cast<int32_t>(y[j] != 3);
    out[j] = inner;
  }
  return is_unsure == 0;
}

/// Cubes are common, as in GELU's approximation, and need no logarithm.
void float_powers(const Nest& nest, std::byte* out, const std::byte* a, const std::byte* b,
                  const std::byte*, const std::byte*) {
  Nest one_row = nest;
  one_row.rows.length = 1;
  for (int64_t row = 0; row < nest.rows.length; ++row) {
    const auto* exponents = reinterpret_cast<const float*>(b);
    if (exponents[0] != 3 ||
        !try_cubes(reinterpret_cast<float*>(out), reinterpret_cast<const float*>(a), exponents,
                   nest.columns.length)) {
      map<ew::power<float>>(one_row, out, a, b, nullptr, nullptr);
    }
    out += nest.rows.strides[0];
    a += nest.rows.strides[1];
    b += nest.rows.strides[2];
  }
}

template <class T>
Kernel number_kernel(Op op) {
  switch (op) {
    case Op::Negative: return map<ew::negative<T>>;
    case Op::Add: return map<ew::add<T>>;
    case Op::Subtract: return map<ew::subtract<T>>;
    case Op::Multiply: return map<ew::multiply<T>>;
    case Op::Equal: return map<ew::equal<T>>;
    case Op::NotEqual: return map<ew::not_equal<T>>;
    default: return nullptr;
  }
}

template <class T>
Kernel real_kernel(Op op) {
  switch (op) {
    case Op::Absolute: return map<ew::absolute<T>>;
    case Op::Divide: return map<ew::divide<T>>;
    case Op::FloorDivide: return map<ew::floor_divide<T>>;
    case Op::Remainder: return map<ew::remainder<T>>;
    case Op::Power: return map<ew::power<T>>;
    case Op::Minimum: return map<ew::minimum<T>>;
    case Op::Maximum: return map<ew::maximum<T>>;
    case Op::Less: return map<ew::less<T>>;
    case Op::LessEqual: return map<ew::less_equal<T>>;
    default: return number_kernel<T>(op);
  }
}

template <class T>
Kernel bitwise_kernel(Op op) {
  using Unary = T (*)(T);
  using Binary = T (*)(T, T);
  switch (op) {
    case Op::Invert: return map<Unary{ew::invert}>;
    case Op::BitwiseAnd: return map<Binary{ew::bitwise_and}>;
    case Op::BitwiseOr: return map<Binary{ew::bitwise_or}>;
    default: return map<Binary{ew::bitwise_xor}>;
  }
}

template <class T>
Kernel integer_kernel(Op op) {
  return is_bitwise(op) ? bitwise_kernel<std::make_signed_t<T>>(op) : real_kernel<T>(op);
}

template <class T>
Kernel float_kernel(Op op, int scalar) {
  switch (op) {
    case Op::Add: return map_with_scalar<ew::add<T>>(scalar);
    case Op::Subtract: return map_with_scalar<ew::subtract<T>>(scalar);
    case Op::Multiply: return map_with_scalar<ew::multiply<T>>(scalar);
    default: break;
  }
  if (scalar != kNoScalar) return nullptr;
  if (op == Op::Power && std::is_same_v<T, float>) return float_powers;
  switch (op) {
    case Op::Sqrt: return map<ew::sqrt<T>>;
    case Op::Exp: return map<ew::exp<T>>;
    case Op::Log: return map<ew::log<T>>;
    case Op::Log1p: return map<ew::log1p<T>>;
    case Op::Tanh: return map<ew::tanh<T>>;
    case Op::Sigmoid: return map<ew::sigmoid<T>>;
    case Op::Floor: return map<ew::floor<T>>;
    case Op::Ceil: return map<ew::ceil<T>>;
    default: return real_kernel<T>(op);
  }
}

Kernel where_kernel(int64_t width) {
  switch (width) {
    case 1: return map<ew::where<uint8_t>>;
    case 2: return map<ew::where<uint16_t>>;
    case 4: return map<ew::where<uint32_t>>;
    case 8: return map<ew::where<uint64_t>>;
    default: return map<ew::where<Complex<double>>>;
  }
}

/// Null for the types that wider vectors help too little to be worth building again.
Kernel vector_map_kernel(Op op, DType dtype, int scalar) {
  if (op == Op::Where) return scalar == kNoScalar ? where_kernel(itemsize(dtype)) : nullptr;
  if (dtype == DType::Float32) return float_kernel<float>(op, scalar);
  if (dtype == DType::Float64) return float_kernel<double>(op, scalar);
  if (scalar != kNoScalar) return nullptr;
  if (dtype == DType::Bool) return bitwise_kernel<Bool8>(op);
  if (dtype == DType::Int32) return integer_kernel<int32_t>(op);
  return dtype == DType::Complex64 ? number_kernel<Complex<float>>(op) : nullptr;
}

Kernel vector_multiply_add_kernel(DType dtype, int scalar) {
  return dtype == DType::Float32 ? map_with_scalar<multiply_add<float>>(scalar)
                                 : map_with_scalar<multiply_add<double>>(scalar);
}

template <class T>
Kernel choice_kernel_for(Op comparison) {
  return comparison == Op::Less ? map<choose<ew::less<T>, T>> : map<choose<ew::less_equal<T>, T>>;
}

Kernel vector_choice_kernel(Op comparison, DType dtype) {
  return dtype == DType::Float32 ? choice_kernel_for<float>(comparison)
                                 : choice_kernel_for<double>(comparison);
}

/// Into contiguous columns. Null where a Converter does as well.
Kernel vector_copy_kernel(DType from, DType to, bool fills) {
  if (from == to && itemsize(to) == 4) return fills ? map<same<uint32_t>, 0> : map<same<uint32_t>>;
  if (from == to && itemsize(to) == 8) return fills ? map<same<uint64_t>, 0> : map<same<uint64_t>>;
  if (fills) return nullptr;
  if (from == DType::Bool && to == DType::Float32) return map<convert<float, Bool8>>;
  if (from == DType::Bool && to == DType::Float64) return map<convert<double, Bool8>>;
  if (from == DType::Int32 && to == DType::Float32) return map<convert<float, int32_t>>;
  return nullptr;
}

}  // namespace
}  // namespace keyfold::cpu::interpreter::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keyfold::cpu::interpreter {
namespace {

KEYFOLD_BUILDS(vector_map_kernel);
KEYFOLD_BUILDS(vector_multiply_add_kernel);
KEYFOLD_BUILDS(vector_choice_kernel);
KEYFOLD_BUILDS(vector_copy_kernel);

void convert_rows(const Nest& nest, std::byte* out, const std::byte* from, const std::byte*,
                  const std::byte*, const std::byte*) {
  for (int64_t row = 0; row < nest.rows.length; ++row) {
    nest.convert(from + row * nest.rows.strides[1], nest.columns.strides[1],
                 out + row * nest.rows.strides[0], nest.columns.strides[0], nest.columns.length);
  }
}

}  // namespace

Kernel map_kernel(Op op, DType dtype, int scalar) {
  const Kernel vectorised = KEYFOLD_DISPATCH(vector_map_kernel)(op, dtype, scalar);
  if (vectorised != nullptr || scalar != kNoScalar) return vectorised;
  if (dtype == DType::Int64) return HWY_STATIC_DISPATCH(integer_kernel)<int64_t>(op);
  if (dtype == DType::UInt64) return HWY_STATIC_DISPATCH(integer_kernel)<uint64_t>(op);
  return HWY_STATIC_DISPATCH(number_kernel)<Complex<double>>(op);
}

Kernel multiply_add_kernel(DType dtype, int scalar) {
  return KEYFOLD_DISPATCH(vector_multiply_add_kernel)(dtype, scalar);
}

Kernel choice_kernel(Op comparison, DType dtype, int scalar) {
  return scalar == kNoScalar ? KEYFOLD_DISPATCH(vector_choice_kernel)(comparison, dtype) : nullptr;
}

Kernel copy_kernel(DType from, DType to, const Loop& columns) {
  const bool fills = columns.strides[1] == 0;
  if (columns.strides[0] == itemsize(to) && (fills || columns.strides[1] == itemsize(from))) {
    if (const Kernel fast = KEYFOLD_DISPATCH(vector_copy_kernel)(from, to, fills)) return fast;
  }
  return convert_rows;
}

}  // namespace keyfold::cpu::interpreter
#endif
