#include "cuda/kernels.h"
#include "cuda/scan/source.h"

namespace keyfold::cuda {

void scan(const Queue& queue, const Scan& scan) {
  std::vector<Tensor> constants = scan.constants;
  for (Tensor& constant : constants) {
    if (constant.size() == 1) continue;
    const Tensor moved = queue.temporary(constant.shape(), constant.dtype());
    queue.copy_and_wait(constant.data(), moved.data(), moved.size() * itemsize(moved.dtype()));
    constant = moved;
  }
  constexpr int64_t kBlocksPerMultiprocessor = 256;
  const int64_t most = queue.traits().multiprocessors * kBlocksPerMultiprocessor;
  for (const ScanKernel& kernel : scan_kernels(scan, constants)) {
    launch_scan(queue, kernel, std::min(ceil_div(kernel.threads, kScanThreads), most));
  }
}

}  // namespace keyfold::cuda
