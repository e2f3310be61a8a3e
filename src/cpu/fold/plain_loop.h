// Many short vectors that share their ids. While no key has more than a block of values, a plain
// loop into the result is the promised fold.
#pragma once

#include "core/backend.h"

namespace keyfold::cpu {

bool has_plain_loop(const Fold& fold);

/// Returns false, with nothing written, if a key has too many values.
bool try_plain_loop(const Fold& fold, Keys keys);

}  // namespace keyfold::cpu
