// What a fold with terms, gaps or pairs takes from a tile of values.
#pragma once

#include "core/backend.h"

namespace keyfold::cpu {

/// `rows` times `width` packed elements in each array but `positions`. Those that the fold does not
/// have are null.
struct TermSource {
  const void* values;    ///< Of the fold's value_type().
  const void* operands;  ///< Centers or weights, of that type too.
  const uint8_t* where;
  const int64_t* positions;  ///< One for each row.
  int64_t rows;
  int64_t width;
};

/// Writes accumulators to `terms`, which overlap nothing.
using TermMaker = void (*)(const Fold& fold, const TermSource& source, void* terms);

TermMaker term_maker(const Fold& fold);

}  // namespace keyfold::cpu
