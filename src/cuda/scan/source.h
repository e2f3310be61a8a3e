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

/// One kernel for each shape among the results. `constants` stands for scan.constants, with those
/// of more than one element on the GPU. Throws TypeError for a body that is not elementwise.
std::vector<ScanKernel> scan_kernels(const Scan& scan, const std::vector<Tensor>& constants);

class Queue;

/// Compiles the kernel when its source is new.
void launch_scan(const Queue& queue, const ScanKernel& kernel, int64_t blocks);

}  // namespace keyfold::cuda
