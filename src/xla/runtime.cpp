#include "xla/runtime.h"

#include <sys/mman.h>

#include <atomic>

#include "core/fail.h"
#include "xla/frame.h"

namespace keyfold::xla {
namespace {

/// Calls one of XLA's functions, and tells whether it succeeded.
template <class Args>
bool ask(const XLA_FFI_CallFrame& frame, XLA_FFI_Error* (*function)(Args*), Args& args) {
  args.struct_size = sizeof(Args);
  args.ctx = frame.ctx;
  XLA_FFI_Error_Destroy_Args failure = {sizeof failure, nullptr, function(&args)};
  if (failure.error == nullptr) return true;
  frame.api->XLA_FFI_Error_Destroy(&failure);
  return false;
}

/// Threads claim workers in turn, so the caller never waits for a task that has not started. Such a
/// task may outlive the call, and then finds nothing left.
struct Job {
  PoolScope::Work work;
  void* context;
  int workers;
  std::atomic<int> claimed = 0;
  std::atomic<int> finished = 0;

  void serve() {
    for (int worker = claimed++; worker < workers; worker = claimed++) {
      work(context, worker);
      if (++finished == workers) finished.notify_one();
    }
  }
};

void run_on_pool(const void* pool, int workers, PoolScope::Work work, void* context) {
  using Share = std::shared_ptr<Job>;
  const auto& frame = *static_cast<const XLA_FFI_CallFrame*>(pool);
  const Share job(new Job{work, context, workers});
  const auto task = [](void* data) {
    const std::unique_ptr<Share> share(static_cast<Share*>(data));
    (*share)->serve();
  };
  for (int helper = 1; helper < workers; ++helper) {
    // Nothing may throw once a task has the job. The caller does what no task takes.
    XLA_FFI_ThreadPool_Schedule_Args args = {.task = task, .data = new (std::nothrow) Share(job)};
    if (args.data != nullptr && !ask(frame, frame.api->XLA_FFI_ThreadPool_Schedule, args)) {
      task(args.data);
    }
  }
  job->serve();
  for (int seen = job->finished; seen < workers; seen = job->finished) job->finished.wait(seen);
}

/// XLA's large buffers come fresh from the system for each run, and faulting them in by small pages
/// takes longer than most kernels.
void ask_for_huge_pages(const Tensor& result) {
  constexpr size_t kHugePage = size_t{2} << 20;
  constexpr size_t kFreshlyMapped = size_t{32} << 20;
  void* start = result.data();
  auto bytes = static_cast<size_t>(result.size() * itemsize(result.dtype()));
  if (bytes < kFreshlyMapped || std::align(kHugePage, kHugePage, start, bytes) == nullptr) return;
  madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

void* stream_of(const XLA_FFI_CallFrame& frame) {
  XLA_FFI_Stream_Get_Args args = {};
  if (!ask(frame, frame.api->XLA_FFI_Stream_Get, args)) fail<Error>("XLA lent no CUDA stream");
  return args.stream;
}

/// XLA reuses memory in the order of the call's stream. All of it goes back before the call ends.
std::shared_ptr<void> allocate(const XLA_FFI_CallFrame& frame, int64_t bytes) {
  constexpr size_t kAlignment = 16;  // XLA refuses a request for more.
  const auto size = static_cast<size_t>(std::max<int64_t>(bytes, 1));
  XLA_FFI_DeviceMemory_Allocate_Args taken = {.size = size, .alignment = kAlignment};
  if (!ask(frame, frame.api->XLA_FFI_DeviceMemory_Allocate, taken)) return nullptr;
  const auto release = [&frame, size](void* data) {
    XLA_FFI_DeviceMemory_Free_Args freed = {.size = size, .data = data};
    ask(frame, frame.api->XLA_FFI_DeviceMemory_Free, freed);
  };
  return {taken.data, release};
}

}  // namespace

CpuScope::CpuScope(const XLA_FFI_CallFrame& frame) {
  for (int64_t index = 0; index < frame.rets.size; ++index) {
    ask_for_huge_pages(Frame(frame, {}).result(index));
  }
  int64_t threads = 0;
  XLA_FFI_ThreadPool_NumThreads_Args args = {.num_threads = &threads};
  if (!ask(frame, frame.api->XLA_FFI_ThreadPool_NumThreads, args)) return;
  pool_.emplace(std::min<int64_t>(threads, get_num_threads()), run_on_pool, &frame);
}

GpuScope::GpuScope(const XLA_FFI_CallFrame& frame)
    : stream_(stream_of(frame)),
      allocator_([&frame](int /*gpu*/, int64_t bytes) { return allocate(frame, bytes); }) {}

}  // namespace keyfold::xla
