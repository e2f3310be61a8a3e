#include "cuda/kernels.h"
#include "cuda/scan/source.h"

namespace keyfold::cuda {

void step(const Queue& queue, const Step& step) {
  std::vector<Tensor> constants = step.constants;
  for (Tensor& constant : constants) {
    if (constant.size() == 1) continue;
    const Tensor moved = queue.temporary(constant.shape(), constant.dtype());
    queue.copy_and_wait(constant.data(), moved.data(), moved.size() * itemsize(moved.dtype()));
    constant = moved;
  }
  constexpr int64_t kBlocksPerMultiprocessor = 256;
  const int64_t most = queue.traits().multiprocessors * kBlocksPerMultiprocessor;
  for (const StepKernel& kernel : step_kernels(step, constants)) {
    launch_step(queue, kernel, std::min(ceil_div(kernel.threads, kStepThreads), most));
  }
}

}  // namespace keyfold::cuda
