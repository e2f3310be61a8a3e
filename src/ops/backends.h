// What bindings and tests ask of a back end directly, beside the operators.
#pragma once

#include <string_view>

#include "keyfold/tensor.h"

namespace keyfold {

/// Lends a GPU tensor to the stream `consumer`, without blocking the host: that stream waits for
/// the current one, and the memory is not reused before that stream is done with it.
KEYFOLD_API void hand_over(const Tensor& tensor, void* consumer);

/// Blocks until the current stream's work on that GPU is done.
KEYFOLD_API void wait_for_stream(int gpu);

/// For tests; users set KEYFOLD_ISA. Throws ValueError for a name that is not supported.
KEYFOLD_API void select_isa(std::string_view name);

/// For tests and tuning: this thread's folds on the CPU use that strategy wherever it can run,
/// and one with a table uses every thread. An empty name ends that.
KEYFOLD_API void force_strategy(std::string_view name);

/// The strategy that did this thread's last fold on the CPU.
KEYFOLD_API std::string_view last_strategy();

}  // namespace keyfold
