// The benchmarks' floors: loops that bring memory into the cores, and do nothing with it.
#pragma once

#include <span>

#include "keyfold/tensor.h"

namespace keyfold::cpu {

/// Reads a byte in each cache line of those vectors of bytes. Returns their sum.
uint64_t bare_read(std::span<const Tensor> arrays);

/// The same for rows of a contiguous matrix of bytes. `rows` is contiguous, UInt32 and in range.
uint64_t bare_gather(const Tensor& matrix, const Tensor& rows);

}  // namespace keyfold::cpu
