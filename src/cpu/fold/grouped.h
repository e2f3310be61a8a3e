#pragma once

#include "core/backend.h"

namespace keyfold::cpu {

/// Gives every key the result of one that does not occur.
void write_absent_keys(const Fold& fold);

/// With `skips_absent`, the rows of keys that do not occur are left as they are.
void fold_grouped(const Fold& fold, const Groups& groups, bool skips_absent);

/// The same fold, with the outer axis for its columns and the columns for its outer axis.
Fold with_swapped_axes(Fold fold);

}  // namespace keyfold::cpu
