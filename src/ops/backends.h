// What bindings and tests ask of a back end directly, beside the operators.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <utility>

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

/// For benchmarks: the seconds of work in a call on the CPU, and those on its critical path.
KEYFOLD_API std::pair<double, double> meter(const std::function<void()>& call);

/// For benchmarks of memory; see cpu/runtime/spare_pages.h.
KEYFOLD_API void unmap_spares();

/// For benchmarks; see cpu/bare_reads.h.
KEYFOLD_API uint64_t bare_read(std::span<const Tensor> arrays);
KEYFOLD_API uint64_t bare_gather(const Tensor& matrix, const Tensor& rows);

/// Calls f(begin, end) for parts of [0, size), on the CPU's threads.
void for_host_ranges(int64_t size, const std::function<void(int64_t, int64_t)>& f);

}  // namespace keyfold
