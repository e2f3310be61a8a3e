// An elementwise body as CUDA source. A thread keeps one element's states in registers through all
// steps. The source holds no size, address or number of the user's: those are its arguments.
#pragma once

#include <string>
#include <vector>

#include "core/scan/scan.h"

namespace keyfold::cuda {

inline constexpr const char* kScanKernelName = "keyfold_scan";
inline constexpr int kScanThreads = 64;

struct ScanKernel {
  std::string source;
  std::vector<int64_t> arguments;  ///< The words of its one parameter.
  int64_t threads = 0;             ///< It loops if it gets fewer.
};

class Queue;

/// Runs one kernel for each shape among the results, and skips those without storage. They need
/// only elementwise nodes, Broadcast, and constants of one element.
void run_elementwise(const Queue& queue, const Scan& scan);

/// Compiles the kernel when its source is new.
void launch_scan(const Queue& queue, const ScanKernel& kernel, int64_t blocks);

}  // namespace keyfold::cuda
