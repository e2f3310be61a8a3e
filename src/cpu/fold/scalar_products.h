#pragma once

#include "core/backend.h"

namespace keyfold::cpu {

/// A product of scalars as a plain fold of weights[i] * values[rows[i]]; any other fold as it is.
/// Workers that each own a range of keys would all read every row and weight. This shares that out.
Fold with_scalar_products_made(const Fold& fold);

}  // namespace keyfold::cpu
