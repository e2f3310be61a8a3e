#include "cuda/runtime/device.h"

#include <algorithm>
#include <cstdio>
#include <sstream>

#include "core/fail.h"
#include "cuda/entry.h"

namespace keyfold::cuda {
namespace {

struct Machine {
  std::vector<DeviceTraits> traits;
  std::vector<std::string> names;
  std::vector<bool> has_code;
  std::string problem;
};

std::string version_text(int version) {
  return join_text(version / 1000, '.', version % 1000 / 10);
}

std::vector<std::string> built_targets() {
  std::vector<std::string> targets;
  std::istringstream list(KEYFOLD_CUDA_TARGETS);
  for (std::string target; std::getline(list, target, ',');) targets.push_back(target);
  return targets;
}

std::string driver_problem() {
  if (driver_version() == 0) return "no NVIDIA driver was found";
  return join_text("the NVIDIA driver runs CUDA ", version_text(driver_version()),
                   " at most, but keyfold was built with ", version_text(CUDART_VERSION),
                   "; update the driver, or build keyfold with CUDA 12");
}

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
    found.traits.push_back(
        {properties.multiProcessorCount, static_cast<int>(properties.sharedMemPerBlockOptin),
         10 * properties.major + properties.minor, static_cast<int64_t>(properties.totalGlobalMem),
         properties.memoryPoolsSupported != 0});
    found.has_code.push_back(serves(built_targets(), found.traits.back().capability));
  }
  if (status == cudaErrorInsufficientDriver) {
    found.problem = driver_problem();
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
    fail<Error>("this build has code for " KEYFOLD_CUDA_TARGETS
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

void require_code_for(int gpu) {
  const int capability = traits_of(gpu).capability;
  if (machine().has_code[gpu]) return;
  fail<Error>("cannot use ", Device{DeviceKind::Cuda, gpu}, ": ", machine().names[gpu], " is sm_",
              capability,
              ", but this build has code only for " KEYFOLD_CUDA_TARGETS
              "; build keyfold with CUDAARCHS=native");
}

bool serves(const std::vector<std::string>& targets, int capability) {
  return std::ranges::any_of(targets, [&](const std::string& target) {
    int built = 0;
    if (std::sscanf(target.c_str(), "compute_%d", &built) == 1) return built <= capability;
    // A name like "native" tells nothing, so the first launch decides.
    if (std::sscanf(target.c_str(), "sm_%d", &built) != 1) return true;
    return built / 10 == capability / 10 && built <= capability;
  });
}

int driver_version() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version;
}

// The context is restored, not the device: on a thread that had none, going back to device 0 would
// make a context there, which takes hundreds of megabytes.
DeviceGuard::DeviceGuard(int gpu) {
  context_calls().get(&previous_context_);
  check(cudaSetDevice(gpu));
}

DeviceGuard::~DeviceGuard() { context_calls().set(previous_context_); }

Event record_event(cudaStream_t stream, unsigned flags) {
  cudaEvent_t handle = nullptr;
  check(cudaEventCreateWithFlags(&handle, cudaEventDisableTiming | flags));
  Event event(handle, cudaEventDestroy);
  check(cudaEventRecord(handle, stream));
  return event;
}

cudaGraph_t capturing_graph(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaGraph_t graph = nullptr;
  check(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph));
  if (status == cudaStreamCaptureStatusInvalidated) check(cudaErrorStreamCaptureInvalidated);
  return status == cudaStreamCaptureStatusActive ? graph : nullptr;
}

CudaInfo info() {
  return {.built = true,
          .runtime = version_text(CUDART_VERSION),
          .architectures = built_targets(),
          .devices = machine().names,
          .problem = machine().problem};
}

}  // namespace keyfold::cuda
