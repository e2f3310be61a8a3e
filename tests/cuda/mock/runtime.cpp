#include "runtime.h"

#include <cuda_runtime_api.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

namespace mock {
namespace {

// Only flags are really set and copied. Arrays stay untouched, so they cost no memory.
constexpr size_t kMostFlagBytes = 64;

std::vector<Call> calls;

/// Kernels are registered before any other static object is made.
std::map<const void*, std::string>& kernel_names() {
  static auto* const names = new std::map<const void*, std::string>;
  return *names;
}

cudaError_t note(Kind kind, const void* kernel = nullptr) {
  calls.push_back({kind, kernel == nullptr ? "" : kernel_names().at(kernel)});
  return cudaSuccess;
}

template <class T, class Value>
cudaError_t answer(T* to, Value value) {
  *to = static_cast<T>(value);
  return cudaSuccess;
}

template <class Handle>
cudaError_t make(Handle* handle) {
  return answer(handle, static_cast<void*>(&machine));
}

}  // namespace

std::vector<Call> calls_of(const std::function<void()>& work) {
  calls.clear();
  work();
  return std::exchange(calls, {});
}

}  // namespace mock

using namespace mock;

// NOLINTBEGIN(bugprone-reserved-identifier,readability-named-parameter)
extern "C" {

// What the code that nvcc generates calls.
void** __cudaRegisterFatBinary(void*) { return nullptr; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }
void __cudaRegisterVar(void**, char*, char*, const char*, int, size_t, int, int) {}
void __cudaRegisterFunction(void**, const char* stub, char*, const char* name, int, uint3*, uint3*,
                            dim3*, dim3*, int*) {
  kernel_names()[stub] = name;
}
unsigned __cudaPushCallConfiguration(dim3, dim3, size_t, CUstream_st*) { return 0; }
cudaError_t __cudaPopCallConfiguration(dim3*, dim3*, size_t*, void*) { return cudaSuccess; }
cudaError_t __cudaGetKernel(const void** kernel, const void* stub) { return answer(kernel, stub); }
cudaError_t __cudaLaunchKernel(const void* kernel, dim3, dim3, void**, size_t, cudaStream_t) {
  return note(Kind::Launch, kernel);
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3, dim3, void**, size_t, cudaStream_t) {
  return note(Kind::Launch, kernel);
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t*, const void* kernel, void**) {
  return note(Kind::Launch, kernel);
}
cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t) {
  if (bytes <= kMostFlagBytes) memset(to, value, bytes);
  return note(Kind::Memset);
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t) {
  if (bytes <= kMostFlagBytes) memcpy(to, from, bytes);
  return note(Kind::Copy);
}
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return note(Kind::Record); }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return note(Kind::Wait); }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return note(Kind::Wait); }
cudaError_t cudaDeviceSynchronize() { return note(Kind::Wait); }

cudaError_t cudaDriverGetVersion(int* version) { return answer(version, machine.driver); }
cudaError_t cudaGetDeviceCount(int* count) {
  return machine.driver / 1000 < CUDART_VERSION / 1000 ? cudaErrorInsufficientDriver
                                                       : answer(count, 1);
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {.name = "Mock GPU"};
  properties->totalGlobalMem = size_t{80} << 30;
  properties->sharedMemPerBlockOptin = size_t{163} << 10;
  properties->multiProcessorCount = 108;
  properties->major = machine.capability / 10;
  properties->minor = machine.capability % 10;
  return answer(&properties->memoryPoolsSupported, machine.has_pools);
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return answer(value, machine.capability / 10);
    case cudaDevAttrComputeCapabilityMinor: return answer(value, machine.capability % 10);
    case cudaDevAttrMultiProcessorCount: return answer(value, 108);
    case cudaDevAttrMaxGridDimX: return answer(value, INT32_MAX);
    default: return cudaErrorInvalidValue;
  }
}
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  *attributes = {};
  return answer(&attributes->ptxVersion, machine.capability);
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int,
                                                                   size_t, unsigned) {
  return answer(blocks, 2);
}
cudaError_t cudaGetDriverEntryPointByVersion(const char*, void** function, unsigned,
                                             unsigned long long, cudaDriverEntryPointQueryResult*) {
  return answer(function, reinterpret_cast<void*>(+[](void*) { return 0; }));
}
cudaError_t cudaGetDevice(int* gpu) { return answer(gpu, 0); }
const char* cudaGetErrorString(cudaError_t) { return "a call that the mock does not know"; }

cudaError_t cudaMallocFromPoolAsync(void** address, size_t bytes, cudaMemPool_t, cudaStream_t) {
  return answer(address, calloc(bytes, 1));
}
cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned) {
  return answer(address, malloc(bytes));
}
cudaError_t cudaFreeAsync(void* address, cudaStream_t) {
  free(address);
  return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps*) { return make(pool); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return make(stream); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return make(event); }
cudaError_t cudaStreamGetId(cudaStream_t, unsigned long long* id) { return answer(id, 1); }

// These change nothing that the mock keeps. Their callers' outputs already hold the answer.
#define KEYFOLD_SUCCEEDS(function)      \
  int mock_##function() asm(#function); \
  int mock_##function() { return cudaSuccess; }
#define KEYFOLD_EXPANDED(function) KEYFOLD_SUCCEEDS(function)
KEYFOLD_EXPANDED(cudaStreamGetCaptureInfo)
KEYFOLD_SUCCEEDS(cudaEventDestroy)
KEYFOLD_SUCCEEDS(cudaFuncSetAttribute)
KEYFOLD_SUCCEEDS(cudaGetLastError)
KEYFOLD_SUCCEEDS(cudaGraphRetainUserObject)
KEYFOLD_SUCCEEDS(cudaMemPoolSetAttribute)
KEYFOLD_SUCCEEDS(cudaMemPoolTrimTo)
KEYFOLD_SUCCEEDS(cudaPeekAtLastError)
KEYFOLD_SUCCEEDS(cudaSetDevice)
KEYFOLD_SUCCEEDS(cudaStreamWaitEvent)
KEYFOLD_SUCCEEDS(cudaThreadExchangeStreamCaptureMode)
KEYFOLD_SUCCEEDS(cudaUserObjectCreate)
}
// NOLINTEND(bugprone-reserved-identifier,readability-named-parameter)
