// The print options in force.
#pragma once

#include "core/portable.h"
#include "keyfold/print.h"

namespace keyfold::print {

/// No float64 has more digits after the point.
inline constexpr int64_t kMaxPrecision = 1074;
inline constexpr int64_t kMaxShown = int64_t{1} << 28;

struct Style {
  int64_t precision = 8;
  int64_t threshold = 1000;
  int64_t edgeitems = 3;
  bool sci_mode = false;
  int64_t linewidth = 80;
};

/// The process's options, under this thread's PrintScopes, under `overrides`, which are checked.
KEYFOLD_API Style current_style(const PrintOptions& overrides = {});

}  // namespace keyfold::print
