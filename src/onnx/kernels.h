// The operators of keyfold's ONNX domain. Saved models hold their attributes, so those never change
// meaning; docs/onnx-files.md lists them.
#pragma once

#include <functional>

#include "keyfold/scatter.h"
#include "onnx/runtime.h"

namespace keyfold::onnx {

/// Runs one node, perhaps on several threads at once.
using Kernel = std::function<void(const Context&)>;

// indexing.cpp
Kernel scatter_nd_kernel(const Attributes& attributes);
Kernel scatter_elements_kernel(const Attributes& attributes);
Kernel gather_nd_kernel(const Attributes& attributes);
Kernel gather_elements_kernel(const Attributes& attributes);
Kernel cumsum_kernel(const Attributes& attributes);

/// ScatterElements, with `indices` first repeated to the shape of `updates` as Expand would.
Tensor scatter_expanded(const Tensor& data, const Tensor& indices, const Tensor& updates,
                        Reduce reduce, const ScatterElementsOptions& options);

// loops.cpp
Kernel scan_kernel(const Attributes& attributes);
Kernel loop_kernel(const Attributes& attributes);
Kernel loop_fits_kernel(const Attributes& attributes);

/// Loops that start on this thread ask `should_end` now and then, unless it is null.
void watch_this_thread(bool (*should_end)());

// bags.cpp
Kernel bags_kernel(const Attributes& attributes);
Kernel bags_fit_kernel(const Attributes& attributes);

// messages.cpp
Kernel scatter_messages_kernel(const Attributes& attributes);
Kernel messages_shape_kernel(const Attributes& attributes);

}  // namespace keyfold::onnx
