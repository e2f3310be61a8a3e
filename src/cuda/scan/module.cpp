// Loads and launches generated kernels. CUDA's runtime can do that only from 12.8 on, so this asks
// the driver, which the runtime has loaded by now.
#include <cuda.h>

#include <map>
#include <mutex>

#include "cuda/runtime/queue.h"
#include "cuda/scan/nvrtc.h"
#include "cuda/scan/source.h"

namespace keyfold::cuda {
namespace {

void* driver() {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) fail<TypeError>("libcuda.so.1 was not found; install NVIDIA's driver");
  return library;
}

#define KEYFOLD_DRIVER(function) find_function<decltype(function)>(driver(), #function)

void require(CUresult status) {
  if (status == CUDA_SUCCESS) return;
  if (status == CUDA_ERROR_OUT_OF_MEMORY) check(cudaErrorMemoryAllocation);
  const char* text = nullptr;
  KEYFOLD_DRIVER(cuGetErrorString)(status, &text);
  fail<Error>("CUDA failed: ", text == nullptr ? "unknown error" : text);
}

/// A kernel belongs to no context, so one serves every GPU of that capability.
CUkernel find_kernel(const std::string& source, int capability) {
  static std::mutex mutex;
  static std::map<std::pair<int, std::string>, CUkernel> kernels;
  const std::lock_guard lock(mutex);
  CUkernel& kernel = kernels[{capability, source}];
  if (kernel == nullptr) {
    const std::string code = compile_kernel(source, capability);
    CUlibrary library = nullptr;
    require(KEYFOLD_DRIVER(cuLibraryLoadData)(&library, code.c_str(), nullptr, nullptr, 0, nullptr,
                                              nullptr, 0));
    require(KEYFOLD_DRIVER(cuLibraryGetKernel)(&kernel, library, kScanKernelName));
  }
  return kernel;
}

}  // namespace

void launch_scan(const Queue& queue, const ScanKernel& kernel, int64_t blocks) {
  const RelaxedCapture may_load_code;
  // The driver needs a current context, which a new thread lacks until it sets its device.
  int gpu = 0;
  check(cudaGetDevice(&gpu));
  check(cudaSetDevice(gpu));
  CUkernel handle = find_kernel(kernel.source, queue.traits().capability);
  void* parameter = const_cast<int64_t*>(kernel.arguments.data());
  require(KEYFOLD_DRIVER(cuLaunchKernel)(reinterpret_cast<CUfunction>(handle),
                                         static_cast<unsigned>(blocks), 1, 1, kScanThreads, 1, 1, 0,
                                         queue.stream(), &parameter, nullptr));
}

}  // namespace keyfold::cuda
