#pragma once

#include "core/backend.h"

namespace keyfold {

/// Throws ValueError if narrowing the weights as they were `given`, to the accumulator or to an
/// integer result, would make `fold` give a wrong answer. It writes nothing to `fold.out`.
void check_narrowed_weights(const Backend& backend, const Fold& fold, Keys keys,
                            const Tensor& given);

}  // namespace keyfold
