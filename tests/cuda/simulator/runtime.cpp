// Two simulated GPUs: their streams, events, graphs and memory.
#include <simulator.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "core/runtime/float_mode.h"

using Work = std::function<void()>;

struct CUgraph_st {
  std::vector<Work> work;
  std::vector<std::shared_ptr<void>> held;
};

struct CUstream_st {
  int gpu = 0;
  bool destroyed = false;
  cudaGraph_t capture = nullptr;
  std::deque<Work> queued;
  int64_t done = 0;

  int64_t end() const { return done + static_cast<int64_t>(queued.size()); }
  void run_until(int64_t point) {
    const keyfold::StandardFloatMode float_mode;
    while (done < point) {
      const Work work = std::move(queued.front());
      queued.pop_front();
      ++done;
      work();
    }
  }
};

struct CUevent_st {
  cudaStream_t stream = nullptr;
  int64_t point = 0;
};

struct CUuserObject_st {
  std::shared_ptr<void> held;
};

namespace simulator {
namespace {

constexpr int kGpus = 2;
constexpr size_t kMemoryBytes = size_t{8} << 30;
constexpr int kGarbage = 0xa5;

struct Allocation {
  std::shared_ptr<void> memory;
  size_t bytes = 0;
};

struct Machine {
  std::recursive_mutex mutex;
  std::deque<CUstream_st> streams = {{.gpu = 0}, {.gpu = 1}};
  std::map<void*, Allocation> allocations;
  int captures = 0;
};

Machine& machine = *new Machine;  // Outlives every tensor.
thread_local int current_gpu = 0;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

/// One call's hold on the machine and on a stream.
class Use {
 public:
  explicit Use(cudaStream_t handle = nullptr) : lock_(machine.mutex), stream_(handle) {
    if (handle == nullptr || handle == cudaStreamLegacy) stream_ = &machine.streams[current_gpu];
    if (stream_->destroyed) violation("a stream was used after it was destroyed");
    if (stream_->gpu != current_gpu) violation("a stream was used on another GPU than its own");
  }
  cudaStream_t operator->() const { return stream_; }

  cudaError_t push(Work work) const {
    if (stream_->capture != nullptr) {
      stream_->capture->work.push_back(std::move(work));
    } else {
      stream_->queued.push_back(std::move(work));
    }
    return cudaSuccess;
  }

  /// CUDA refuses to allocate or wait beside a capture, unless the thread has relaxed its mode.
  bool is_barred() const {
    return stream_->capture == nullptr && machine.captures > 0 &&
           capture_mode == cudaStreamCaptureModeGlobal;
  }

 private:
  std::lock_guard<std::recursive_mutex> lock_;
  cudaStream_t stream_;
};

template <class T, class Value>
cudaError_t answer(T* to, Value value) {
  *to = value;
  return cudaSuccess;
}

}  // namespace

Counters& counters() {
  static Counters counted;
  return counted;
}

cudaError_t enqueue(cudaStream_t stream, Work work) {
  const Use use(stream);
  ++counters().launches;
  return use.push(std::move(work));
}

}  // namespace simulator

using namespace simulator;

const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorInvalidValue ? "invalid argument" : "not permitted during a capture";
}
cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaDriverGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaGetDeviceCount(int* count) { return answer(count, kGpus); }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*gpu*/) {
  return answer(properties,
                cudaDeviceProp{"Simulated GPU", kMemoryBytes, kSharedBytes, 2, 8, 0, 1});
}
cudaError_t cudaGetDevice(int* gpu) { return answer(gpu, current_gpu); }
cudaError_t cudaSetDevice(int gpu) { return answer(&current_gpu, gpu); }

// A GPU's context is its default stream.
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/) {
  const auto get = [](void** context) -> int { return answer(context, Use().operator->()); };
  const auto set = [](void* context) -> int {
    return cudaSetDevice(static_cast<cudaStream_t>(context)->gpu);
  };
  const bool getting = strcmp(name, "cuCtxGetCurrent") == 0;
  return answer(function, getting ? reinterpret_cast<void*>(+get) : reinterpret_cast<void*>(+set));
}

cudaError_t cudaDeviceSynchronize() {
  const Use use;
  if (machine.captures > 0) return cudaErrorStreamCaptureUnsupported;
  ++counters().waits;
  for (CUstream_st& stream : machine.streams) {
    if (stream.gpu == current_gpu) stream.run_until(stream.end());
  }
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const Use use;
  return answer(stream, &machine.streams.emplace_back(CUstream_st{.gpu = current_gpu}));
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) { return answer(&Use(stream)->destroyed, true); }

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  const Use use(stream);
  if (use->capture != nullptr) return cudaErrorStreamCaptureUnsupported;
  return answer(id, reinterpret_cast<uintptr_t>(use.operator->()));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const Use use(stream);
  if (use->capture != nullptr || use.is_barred()) return cudaErrorStreamCaptureUnsupported;
  if (!use->queued.empty()) ++counters().waits;
  use->run_until(use->end());
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const Use use(stream);
  if (use->capture != nullptr) return cudaErrorStreamCaptureUnsupported;
  return use.push([awaited = *event] { awaited.stream->run_until(awaited.point); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return answer(event, new CUevent_st);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const Use use(stream);
  return answer(event, CUevent_st{use.operator->(), use->end()});
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  if (Use().is_barred()) return cudaErrorStreamCaptureUnsupported;
  const std::lock_guard lock(machine.mutex);
  if (event->stream->done < event->point) ++counters().waits;
  event->stream->run_until(event->point);
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  const Use use(stream);
  ++machine.captures;
  return answer(&use->capture, new CUgraph_st);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const Use use(stream);
  --machine.captures;
  *graph = use->capture;
  return answer(&use->capture, nullptr);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* /*id*/, cudaGraph_t* graph) {
  *graph = Use(stream)->capture;
  return answer(status,
                *graph == nullptr ? cudaStreamCaptureStatusNone : cudaStreamCaptureStatusActive);
}

cudaError_t cudaGraphLaunch(cudaGraph_t graph, cudaStream_t stream) {
  return Use(stream).push([copy = *graph] {
    for (const Work& work : copy.work) work();
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t* object, void* held, void (*drop)(void*),
                                 unsigned /*references*/, unsigned /*flags*/) {
  return answer(object, new CUuserObject_st{{held, drop}});
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object,
                                      unsigned /*count*/, unsigned /*flags*/) {
  graph->held.push_back(object->held);
  delete object;
  return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* /*properties*/) {
  return answer(pool, reinterpret_cast<cudaMemPool_t>(&machine));
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, int, void* bytes) {
  const Use use;
  return answer(&counters().kept_bytes, *static_cast<int64_t*>(bytes));
}
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, size_t) { return cudaSuccess; }

cudaError_t cudaMallocFromPoolAsync(void** address, size_t bytes, cudaMemPool_t /*pool*/,
                                    cudaStream_t stream) {
  const Use use(stream);
  Counters& counted = counters();
  if (use.is_barred()) return cudaErrorStreamCaptureUnsupported;
  if (counted.bytes_in_use + bytes > kMemoryBytes || posix_memalign(address, 256, bytes) != 0) {
    return cudaErrorMemoryAllocation;
  }
  memset(*address, kGarbage, bytes);
  machine.allocations[*address] = {{*address, free}, bytes};
  counted.bytes_in_use += static_cast<int64_t>(bytes);
  counted.peak_bytes = std::max(counted.peak_bytes, counted.bytes_in_use);
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) {
  const Use use(stream);
  if (use.is_barred()) return cudaErrorStreamCaptureUnsupported;
  const auto node = machine.allocations.extract(address);
  if (node.empty()) violation("memory was freed twice");
  counters().bytes_in_use -= static_cast<int64_t>(node.mapped().bytes);
  // The memory goes with this piece of work, so a graph keeps it for its next replay.
  return use.push([freed = node.mapped()] { memset(freed.memory.get(), kGarbage, freed.bytes); });
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return answer(address, memset(malloc(bytes), kGarbage, bytes));
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return enqueue(stream, [=] { memset(to, value, bytes); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, int /*kind*/,
                            cudaStream_t stream) {
  return enqueue(stream, [=] { memcpy(to, from, bytes); });
}
