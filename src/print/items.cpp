#include "print/items.h"

#include <charconv>
#include <cmath>
#include <limits>

#include "core/arrays/dtypes.h"
#include "core/arrays/layout.h"

namespace keyfold::print {
namespace {

double decode_float8(uint8_t bits, DType dtype) {
  // E5M2 is a float16's upper byte. E4M3FN has no infinity, and its exponent's bias is 8 less.
  if (dtype == DType::Float8E5M2) return widen(Float16{static_cast<uint16_t>(bits << 8)});
  if ((bits & 0x7f) == 0x7f) return std::numeric_limits<double>::quiet_NaN();
  return 256 * widen(Float16{static_cast<uint16_t>((bits & 0x80) << 8 | (bits & 0x7f) << 7)});
}

Tensor widen_float8(const Tensor& tensor) {
  const Tensor bytes = tensor.contiguous();
  Tensor wide = Tensor::empty(tensor.shape(), DType::Float64);
  std::transform(bytes.data_as<uint8_t>(), bytes.data_as<uint8_t>() + bytes.size(),
                 wide.data_as<double>(),
                 [&](uint8_t bits) { return decode_float8(bits, tensor.dtype()); });
  return wide;
}

Tensor widened(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (is_float8(dtype)) return widen_float8(tensor);
  if (is_float(dtype)) return tensor.to(DType::Float64);
  if (is_complex(dtype)) return tensor.to(DType::Complex128);
  return tensor.to(dtype == DType::Bool || dtype == DType::UInt64 ? dtype : DType::Int64);
}

char* write(char* at, std::string_view text) { return std::copy(text.begin(), text.end(), at); }

}  // namespace

Items::Items(const Tensor& tensor, const Style& style) : wide_(widened(tensor)), style_(style) {}

Item Items::at(int64_t position) {
  switch (wide_.dtype()) {
    case DType::Bool: return {wide_.data_as<uint8_t>()[position] != 0 ? "True" : "False"};
    case DType::Int64: return integer(wide_.data_as<int64_t>()[position]);
    case DType::Float64: return real(wide_.data_as<double>()[position]);
    case DType::Complex128:
      return complex(wide_.data_as<double>()[2 * position],
                     wide_.data_as<double>()[2 * position + 1]);
    default:
      return {text_before(
          std::to_chars(buffer_.begin(), buffer_.end(), wide_.data_as<uint64_t>()[position]).ptr)};
  }
}

Item Items::integer(int64_t value) {
  return {text_before(std::to_chars(buffer_.begin(), buffer_.end(), value).ptr), value < 0};
}

Item Items::real(double value) {
  const bool whole = !style_.sci_mode && std::ceil(value) == value;
  char* end = write_float(buffer_.data(), value, whole ? 0 : style_.precision);
  if (whole) *end++ = '.';
  return {text_before(end), value < 0};
}

Item Items::complex(double real, double imaginary) {
  char* end = write_float(write(buffer_.data(), "("), real, style_.precision);
  if (imaginary >= 0) *end++ = '+';
  end = write(write_float(end, imaginary, style_.precision), "j)");
  return {text_before(end), real < 0 || (real == 0 && imaginary < 0)};
}

char* Items::write_float(char* at, double value, int64_t precision) const {
  if (std::isnan(value)) return write(at, "nan");
  const auto format = style_.sci_mode ? std::chars_format::scientific : std::chars_format::fixed;
  return std::to_chars(at, at + kLongestFloat, value, format, static_cast<int>(precision)).ptr;
}

}  // namespace keyfold::print
