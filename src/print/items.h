// Single elements as text.
#pragma once

#include <array>
#include <string_view>

#include "print/style.h"

namespace keyfold::print {

struct Item {
  std::string_view text;  ///< Valid until the next item is asked for.
  bool negative = false;  ///< Below zero, which -0 and NaN are not.
};

/// The elements of a tensor on the CPU, in row-major order.
class Items {
 public:
  Items(const Tensor& tensor, const Style& style);

  int64_t size() const { return wide_.size(); }
  Item at(int64_t position);

 private:
  static constexpr int64_t kLongestFloat = 312 + kMaxPrecision;

  Item integer(int64_t value);
  Item real(double value);
  Item complex(double real, double imaginary);
  char* write_float(char* at, double value, int64_t precision) const;
  std::string_view text_before(const char* end) const { return {buffer_.data(), end}; }

  Tensor wide_;  ///< Bool, Int64, UInt64, Float64 or Complex128.
  Style style_;
  std::array<char, 2 * kLongestFloat + 4> buffer_;
};

}  // namespace keyfold::print
