#pragma once

#include <cstdint>
#include <string_view>

#include "keyfold/export.h"

namespace keyfold {

/// How contributions to one element are combined. Each operator says which of these it takes.
enum class Reduce : std::uint8_t {
  None,
  Sum,
  Prod,
  Min,
  Max,
  Mean,
  ArgMin,
  ArgMax,
  LogSumExp,
  Count,
  First,
  Last,
  Any,
  All,
  Average
};

/// What an index out of range does: throw IndexError, or be skipped.
enum class Invalid : std::uint8_t { Raise, Drop };

KEYFOLD_API std::string_view name(Reduce reduce);

/// Reads Python's spellings, "add" and "mul" included. Throws ValueError for any other text.
KEYFOLD_API Reduce parse_reduce(std::string_view text);
KEYFOLD_API Invalid parse_invalid(std::string_view text);

}  // namespace keyfold
