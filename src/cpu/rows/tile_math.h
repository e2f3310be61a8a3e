// Elementwise arithmetic on packed tiles of accumulators, for the current instruction set.
#pragma once

#include "core/backend.h"
#include "cpu/rows/rows.h"

namespace keyfold::cpu {

/// Sets values[i] to a function of it and operands[i], for i below n.
using TileFunction = void (*)(void* values, const void* operands, int64_t n);

/// Each of n weights, `depth` times over: in `spare`, unless that is once.
const void* weight_of_each(DType dtype, const void* weights, int64_t n, int64_t depth, void* spare);
TileFunction weigh_function(DType dtype);

/// These take float32 and float64. The operands of a term or finish are centers, which one that
/// takes none does not read.
TileFunction divide_function(DType dtype);
TileFunction tile_function(Term term, DType dtype);
TileFunction tile_function(Finish finish, DType dtype);

/// Divides row i, whose elements lie side by side, by counts[i] - correction.
void divide_rows(const Rows& rows, const int64_t* counts, double correction, int64_t n,
                 int64_t width);

}  // namespace keyfold::cpu
