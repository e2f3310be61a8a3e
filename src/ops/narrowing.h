// Arguments of a wider type than the result. Each check throws ValueError if narrowing the argument
// would give a wrong answer, and writes nothing to the result.
#pragma once

#include "core/backend.h"

namespace keyfold {

void check_narrowed_weights(const Backend& backend, const Fold& fold, Keys keys,
                            const Tensor& given);

/// A float that became infinite as `fold.fill` is refused if some segment is empty.
void check_narrowed_fill(const Backend& backend, const Fold& fold, Keys keys, const Scalar& given);

void check_narrowed_decay(const Backend& backend, const Prefix& prefix, const Tensor& given);

void check_narrowed_initial(const Backend& backend, const Prefix& prefix, const Tensor& given);

}  // namespace keyfold
