#pragma once

#include <cstdint>
#include <string_view>

#include "keyfold/export.h"

namespace keyfold {

/// How contributions to one element are combined. Each operator says which of these it takes.
enum class Reduce : std::uint8_t {
  None,  ///< Nothing is combined: the last update wins.
  Sum,
  Prod,
  Min,
  Max,
  Mean,    ///< The sum, divided by the number of values.
  ArgMin,  ///< The first position of the minimum.
  ArgMax,
  LogSumExp,  ///< log(sum(exp(x))), computed without overflow.
  Count,      ///< How many values there are.
  First,      ///< The value at the first position.
  Last,
  Any,  ///< Whether any value is not zero.
  All,
  Average  ///< The weighted sum, divided by the sum of the weights.
};

/// What an index out of range does: throw IndexError, or be skipped.
enum class Invalid : std::uint8_t { Raise, Drop };

/// Python's name for the reduction, such as "sum" or "argmax".
KEYFOLD_API std::string_view name(Reduce reduce);

/// Reads Python's spellings, "add" and "mul" included. Throws ValueError for any other text.
KEYFOLD_API Reduce parse_reduce(std::string_view text);

/// Reads "raise" or "drop". Throws ValueError for any other text.
KEYFOLD_API Invalid parse_invalid(std::string_view text);

}  // namespace keyfold
