#include "cuda/runtime/queue.h"

#include <utility>

#include "core/arrays/layout.h"
#include "core/fail.h"
#include "cuda/entry.h"
#include "cuda/runtime/speculation.h"

namespace keyfold::cuda {

Queue::Queue(int gpu) : traits_(traits_of(gpu)), guard_(gpu), stream_(gpu, StreamScope::current()) {
  collect_parked(stream_);
}

Tensor Queue::allocate(const Shape& shape, DType dtype, Lifetime lifetime) const {
  int64_t bytes = 0;
  if (__builtin_mul_overflow(element_count(shape), itemsize(dtype), &bytes)) {
    fail<MemoryError>("cannot allocate ", dtype, " of shape ", shape, "; use a smaller size");
  }
  const std::shared_ptr<void> memory = lifetime == Lifetime::Call
                                           ? allocate_scratch(stream_, bytes)
                                           : allocate_lasting(stream_, bytes);
  if (Speculation* speculation = Speculation::of(*this)) speculation->note_new(memory.get(), bytes);
  return Tensor::borrow(memory.get(), shape, dtype,
                        {.device = {DeviceKind::Cuda, stream_.gpu}, .owner = memory});
}

void Queue::use(const Tensor& tensor) const {
  if (tensor.has_storage()) note_use(stream_, tensor.data());
}

void Queue::set_bytes(void* to, int value, int64_t bytes) const {
  if (bytes > 0) check(cudaMemsetAsync(to, value, bytes, stream()));
}

void Queue::copy_bytes(const void* from, void* to, int64_t bytes) const {
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()));
}

void Queue::copy_and_wait(const void* from, void* to, int64_t bytes) const {
  if (is_captured()) {
    fail<ValueError>(
        "this call has to wait for the GPU, which a graph capture forbids; pass GPU arrays, a "
        "size and invalid=\"drop\"");
  }
  const RelaxedCapture relaxed;
  copy_bytes(from, to, bytes);
  check(cudaStreamSynchronize(stream()));
  if (Speculation* speculation = Speculation::of(*this)) speculation->after_waiting();
}

void hand_over(const Tensor& tensor, void* consumer) {
  const int gpu = tensor.device().index;
  traits_of(gpu);
  const DeviceGuard guard(gpu);
  const Stream waiter(gpu, consumer);
  // A captured stream cannot wait for work outside its graph, which is done before any replay.
  if (waiter.graph == nullptr) {
    const Stream producer(gpu, StreamScope::current());
    if (producer.handle != waiter.handle) order_after(producer.handle, waiter.handle);
  }
  note_use(waiter, tensor.data());
  collect_parked(waiter);
}

int current_gpu() {
  int gpu = 0;
  check(cudaGetDevice(&gpu));
  return gpu;
}

std::function<void()> mark_stream(int gpu) {
  const Queue queue(gpu);
  // Captured work runs later, and the user keeps its inputs alive as for any graph.
  if (queue.is_captured()) return [] {};
  return [gpu, event = record_event(queue.stream(), cudaEventBlockingSync)]() mutable {
    const DeviceGuard guard(gpu);
    const RelaxedCapture relaxed;
    check(cudaEventSynchronize(std::exchange(event, nullptr).get()));
  };
}

}  // namespace keyfold::cuda
