// The scatters' "mean" reduction as ONNX has it from opset 29, made from sums on the CPU.
#pragma once

#include <functional>

#include "keyfold/tensor.h"

namespace keyfold {

/// Returns `data` with `updates` added at a node's indices.
using ScatterAdd = std::function<Tensor(const Tensor& data, const Tensor& updates)>;

/// out = (data + its updates) / (1 + their number). Integers round down, and no sum overflows.
/// `out` is contiguous and may be `data` itself.
KEYFOLD_API void scatter_mean(const Tensor& data, const Tensor& updates, const ScatterAdd& add,
                              const Tensor& out);

}  // namespace keyfold
