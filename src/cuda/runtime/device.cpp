#include "cuda/runtime/device.h"

#include <sstream>
#include <string>
#include <vector>

#include "core/fail.h"
#include "cuda/entry.h"

namespace keyfold::cuda {
namespace {

struct Machine {
  std::vector<DeviceTraits> traits;
  std::vector<std::string> names;
  std::string problem;
};

// None of these calls makes a context, which would cost memory on every GPU.
Machine find_gpus() {
  Machine found;
  int count = 0;
  cudaError_t status = cudaGetDeviceCount(&count);
  for (int gpu = 0; status == cudaSuccess && gpu < count; ++gpu) {
    cudaDeviceProp properties;
    status = cudaGetDeviceProperties(&properties, gpu);
    if (status != cudaSuccess) break;
    found.names.emplace_back(properties.name);
    found.traits.push_back({properties.multiProcessorCount,
                            static_cast<int>(properties.sharedMemPerBlockOptin),
                            10 * properties.major + properties.minor,
                            static_cast<int64_t>(properties.totalGlobalMem)});
  }
  if (status == cudaErrorInsufficientDriver) {
    found.problem = join_text("no NVIDIA driver for CUDA ", CUDART_VERSION / 1000, " was found");
  } else if (status != cudaSuccess) {
    found.problem = cudaGetErrorString(status);
  }
  return found;
}

const Machine& machine() {
  static const Machine found = find_gpus();
  return found;
}

/// From the driver, which is found at run time: linking it would stop keyfold loading without one.
struct ContextCalls {
  int (*get)(void** context) = find<int(void**)>("cuCtxGetCurrent");
  int (*set)(void* context) = find<int(void*)>("cuCtxSetCurrent");

  template <class Function>
  static Function* find(const char* name) {
    constexpr unsigned kDriverVersion = 12000;
    void* found = nullptr;
    check(cudaGetDriverEntryPointByVersion(name, &found, kDriverVersion, cudaEnableDefault));
    if (found == nullptr) fail<Error>("the NVIDIA driver lacks ", name, "; update it");
    return reinterpret_cast<Function*>(found);
  }
};

const ContextCalls& context_calls() {
  static const ContextCalls calls;
  return calls;
}

}  // namespace

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next call would report this failure again.
  if (status == cudaErrorMemoryAllocation) {
    fail<MemoryError>("the GPU is out of memory; free some, or use smaller arrays");
  }
  if (status == cudaErrorNoKernelImageForDevice) {
    fail<TypeError>("this build has code for " KEYFOLD_CUDA_TARGETS
                    " and none for this GPU; build it with CUDAARCHS=native");
  }
  fail<Error>("CUDA failed: ", cudaGetErrorString(status));
}

int gpu_count() { return static_cast<int>(machine().traits.size()); }

const DeviceTraits& traits_of(int gpu) {
  if (gpu < 0 || gpu >= gpu_count()) {
    const std::string reason =
        gpu_count() == 0 ? machine().problem : join_text("the last GPU is cuda:", gpu_count() - 1);
    fail<TypeError>("cannot use ", Device{DeviceKind::Cuda, gpu}, ": ", reason,
                    "; use the CPU, or a GPU that info() lists");
  }
  return machine().traits[gpu];
}

// The context is restored, not the device: on a thread that had none, going back to device 0 would
// make a context there, which takes hundreds of megabytes.
DeviceGuard::DeviceGuard(int gpu) {
  context_calls().get(&previous_context_);
  check(cudaSetDevice(gpu));
}

DeviceGuard::~DeviceGuard() { context_calls().set(previous_context_); }

cudaGraph_t capturing_graph(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaGraph_t graph = nullptr;
  check(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph));
  if (status == cudaStreamCaptureStatusInvalidated) check(cudaErrorStreamCaptureInvalidated);
  return status == cudaStreamCaptureStatusActive ? graph : nullptr;
}

CudaInfo info() {
  CudaInfo facts = {.built = true,
                    .runtime = join_text(CUDART_VERSION / 1000, '.', CUDART_VERSION % 1000 / 10),
                    .devices = machine().names,
                    .problem = machine().problem};
  std::istringstream targets(KEYFOLD_CUDA_TARGETS);
  for (std::string target; std::getline(targets, target, ',');) {
    facts.architectures.push_back(target);
  }
  return facts;
}

}  // namespace keyfold::cuda
