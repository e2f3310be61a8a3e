#pragma once

#include <vector>

#include "core/scan/scan.h"
#include "cuda/runtime/queue.h"

namespace keyfold::cuda {

/// Folds one array along an axis, or the products of two, in the promised order. `op` is a body's
/// reduction or MatMul, and `to` is contiguous.
void fold_axis(const Queue& queue, Op op, std::vector<Tensor> operands, int axis, const Tensor& to);

}  // namespace keyfold::cuda
