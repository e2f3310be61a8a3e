#include "core/arrays/dtypes.h"

#include <cmath>

namespace keyfold {
namespace {

struct Facts {
  std::string_view name;
  int64_t itemsize;
};

constexpr std::array<Facts, 17> kFacts = {{
    {"bool", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"complex64", 8},
    {"complex128", 16},
    {"float8_e4m3fn", 1},
    {"float8_e5m2", 1},
}};

bool has_double_precision(DType t) { return t == DType::Float64 || t == DType::Complex128; }

template <class T, class Number>
bool holds_exactly(Number number) {
  if constexpr (std::is_same_v<T, Bool8>) {
    return number == 0 || number == 1;
  } else {
    const auto exact = static_cast<long double>(number);
    return exact == std::floor(exact) && exact >= lowest<T>() && exact <= highest<T>();
  }
}

template <class T, class Number>
Element real_element(Number number, DType dtype, const char* argument) {
  if constexpr (std::is_integral_v<T> || std::is_same_v<T, Bool8>) {
    if (!holds_exactly<T>(number)) {
      fail<ValueError>(argument, " is ", number, ", which ", dtype,
                       " cannot hold; pass a value of that type, or another dtype");
    }
  }
  return Element::of(convert<T>(number));
}

}  // namespace

int64_t itemsize(DType dtype) { return kFacts[static_cast<size_t>(dtype)].itemsize; }

std::string_view name(DType dtype) { return kFacts[static_cast<size_t>(dtype)].name; }

DType parse_dtype(std::string_view text) {
  for (size_t index = 0; index < kFacts.size(); ++index) {
    if (kFacts[index].name == text) return static_cast<DType>(index);
  }
  fail<TypeError>("the type ", text, " is not supported; ", kSupportedTypes);
}

DType accumulator_for(DType input, DType result, Combine combine) {
  const bool wide = has_double_precision(input) || has_double_precision(result);
  if (is_complex(result)) return wide ? DType::Complex128 : DType::Complex64;
  if (is_extreme(combine)) {
    // An extreme is one of the inputs, so nothing is gained by widening before the comparison.
    if (input == DType::UInt64) return DType::UInt64;
    if (input == DType::Int64 || input == DType::UInt32) return DType::Int64;
    if (!is_float(input)) return DType::Int32;
  }
  if (is_float(result)) return wide ? DType::Float64 : DType::Float32;
  return itemsize(input) == 8 || itemsize(result) == 8 ? DType::Int64 : DType::Int32;
}

Element to_element(const Scalar& value, DType dtype, const char* argument) {
  return visit_dtype(dtype, [&]<class T>() {
    if (const auto* n = std::get_if<int64_t>(&value)) return real_element<T>(*n, dtype, argument);
    if (const auto* n = std::get_if<uint64_t>(&value)) return real_element<T>(*n, dtype, argument);
    if (const auto* n = std::get_if<double>(&value)) return real_element<T>(*n, dtype, argument);
    const auto number = std::get<std::complex<double>>(value);
    if (!kIsComplex<T>) {
      fail<ValueError>(argument, " is complex, which ", dtype, " cannot hold; pass a real number");
    }
    return Element::of(convert<T>(Complex<double>{number.real(), number.imag()}));
  });
}

}  // namespace keyfold
