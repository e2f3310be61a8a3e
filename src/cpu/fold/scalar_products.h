#pragma once

#include "core/backend.h"

namespace keyfold::cpu {

/// Whether it multiplies a sparse matrix and a vector of accumulators.
bool is_scalar_product(const Fold& fold);

/// A product of scalars as a plain fold of weights[i] * values[rows[i]]; any other fold as it is.
/// Workers that each own a range of keys would all read every row and weight. This shares that out.
Fold with_scalar_products_made(const Fold& fold);

}  // namespace keyfold::cpu
