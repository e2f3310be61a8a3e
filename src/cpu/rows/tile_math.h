// Elementwise arithmetic on packed tiles of accumulators, for the current instruction set.
#pragma once

#include "core/backend.h"
#include "cpu/rows/rows.h"

namespace keyfold::cpu {

/// Sets values[i] to a function of it and operands[i], for i below n.
using TileFunction = void (*)(void* values, const void* operands, int64_t n);

/// Multiplies each of n runs of `depth` values by its weight. `spare` has room for the values.
void weigh_heads(DType dtype, void* values, const void* weights, int64_t n, int64_t depth,
                 void* spare);

/// These take float32 and float64. The operands of a term or finish are centers, which one that
/// takes none does not read.
TileFunction divide_function(DType dtype);
TileFunction tile_function(Term term, DType dtype);
TileFunction tile_function(Finish finish, DType dtype);

/// matches[i, j] = match_position(values[i, j], extremes[i, j], positions[i])
void match_positions(DType dtype, const void* values, const void* extremes,
                     const int64_t* positions, int64_t n, int64_t width, int64_t* matches);

/// Divides row i, whose elements lie side by side, by counts[i] - correction.
void divide_rows(const Rows& rows, const int64_t* counts, double correction, int64_t n,
                 int64_t width);

}  // namespace keyfold::cpu
