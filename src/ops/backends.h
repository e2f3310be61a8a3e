// What bindings and tests ask of a back end directly, beside the operators.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "keyfold/tensor.h"

namespace keyfold {

/// Lends a GPU tensor to the stream `consumer`, without blocking the host: that stream waits for
/// the current one, and the memory is not reused before that stream is done with it.
KEYFOLD_API void hand_over(const Tensor& tensor, void* consumer);

/// Returns a function, for any thread to call once, that waits for the work now queued on that
/// GPU's current stream. It does not need the stream to exist any more.
KEYFOLD_API std::function<void()> mark_stream(int gpu);

/// The GPU that another library has made current on this thread.
KEYFOLD_API int current_gpu();

/// Folders that may hold NVRTC, for when the loader finds none.
KEYFOLD_API void set_nvrtc_folders(std::vector<std::string> folders);

/// For tests: what NVRTC makes of a kernel for that compute capability. Needs no GPU.
KEYFOLD_API std::string compile_for_gpu(const std::string& source, int capability);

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
