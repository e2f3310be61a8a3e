// The operators of keyfold's ONNX domain. Saved models hold their attributes, so those never change
// meaning; docs/onnx.md lists them.
#pragma once

#include <functional>

#include "onnx/runtime.h"

namespace keyfold::onnx {

/// Runs one node, perhaps on several threads at once.
using Kernel = std::function<void(const Context&)>;

Kernel scatter_nd_kernel(const Attributes& attributes);
Kernel scatter_elements_kernel(const Attributes& attributes);
Kernel gather_nd_kernel(const Attributes& attributes);
Kernel gather_elements_kernel(const Attributes& attributes);
Kernel cumsum_kernel(const Attributes& attributes);
Kernel scan_kernel(const Attributes& attributes);

}  // namespace keyfold::onnx
