// The inner loops of the fused-body interpreter.
#pragma once

#include <array>

#include "core/scan/program.h"
#include "cpu/rows/convert.h"
#include "cpu/scan/checkpoint.h"

namespace keyfold::cpu::interpreter {

/// A kernel's result and up to four operands.
inline constexpr int kMaxArrays = 5;

/// A distance in bytes for each of those.
using Offsets = std::array<int64_t, kMaxArrays>;

struct Loop {
  int64_t length = 1;
  Offsets strides = {};
};

struct Nest {
  Loop columns;
  Loop rows;
  Loop depth;                        ///< What a fold combines.
  Converter convert = nullptr;       ///< For a copy.
  Checkpoint* checkpoint = nullptr;  ///< For a fold, whose depth cannot be cut from outside.
};

using Kernel = void (*)(const Nest& nest, std::byte* out, const std::byte* a, const std::byte* b,
                        const std::byte* c, const std::byte* d);

/// Stops the compiler from vectorising a loop that would gain only code from it.
inline __attribute__((always_inline)) void keep_scalar() { asm volatile(""); }

/// Says that no operand has one value for a whole row.
inline constexpr int kNoScalar = -1;

/// Columns are contiguous, but for operand `scalar`; null if there is no such variant. Rows run in
/// order, so one may read what the last wrote. `dtype` is the last operand's.
Kernel map_kernel(Op op, DType dtype, int scalar);

/// a * b + c, rounded twice, in the same way. For Float32 and Float64.
Kernel multiply_add_kernel(DType dtype, int scalar);

/// a < b ? c : d, or with <= for LessEqual, in the same way and for the same types.
Kernel choice_kernel(Op comparison, DType dtype, int scalar);

/// Any strides. It may call nest.convert.
Kernel copy_kernel(DType from, DType to, const Loop& columns);

/// The fold of a, or of a * b if `weighted`. Any strides; it vectorises where the columns of a and
/// the result are contiguous, and those of b are contiguous or all the same.
Kernel fold_kernel(Op op, DType dtype, bool weighted, const Nest& nest);

}  // namespace keyfold::cpu::interpreter
