#include "cuda/runtime/speculation.h"

#include <algorithm>

namespace keyfold::cuda {
namespace {

struct WrongGuess {};

thread_local Speculation* current = nullptr;

}  // namespace

void Speculation::run(int gpu, const std::function<void()>& work) {
  if (current == nullptr) {
    const Queue queue(gpu);
    if (!queue.is_captured()) {
      try {
        Speculation speculation(queue);
        work();
        return speculation.settle();
      } catch (const WrongGuess&) {  // NOLINT(bugprone-empty-catch)
      }
    }
  }
  work();
}

Speculation::Speculation(const Queue& queue) : queue_(queue) { current = this; }

Speculation::~Speculation() {
  current = nullptr;
  // After another error a check may still be running, and its word will go to the next call.
  const RelaxedCapture relaxed;
  if (checked_) cudaEventSynchronize(checked_.get());
}

Speculation* Speculation::of(const Queue& queue) {
  return current != nullptr && current->queue_.gpu() == queue.gpu() ? current : nullptr;
}

Alarm Speculation::gate(const Queue& queue) {
  const Speculation* const speculation = of(queue);
  return {speculation != nullptr ? speculation->first_.get() : nullptr};
}

void Speculation::before_writing(const Queue& queue, const Tensor& tensor) {
  Speculation* const speculation = of(queue);
  const auto holds_tensor = [&](const auto& memory) {
    return std::cmp_less(reinterpret_cast<uintptr_t>(tensor.data()) - memory.first, memory.second);
  };
  if (speculation != nullptr && std::ranges::none_of(speculation->new_memory_, holds_tensor)) {
    speculation->settle();
  }
}

Alarm Speculation::alarm() {
  if (!first_) {
    on_host_ = take_pinned_word();
    first_ = queue_.scratch<Counter>(1);
    queue_.set_bytes(first_.get(), 0xff, sizeof(Counter));
  }
  return {first_.get(), on_host_.get()};
}

void Speculation::expect() { checked_ = record_event(queue_.stream()); }

void Speculation::note_new(const void* memory, int64_t bytes) {
  new_memory_.emplace_back(reinterpret_cast<uintptr_t>(memory), bytes);
}

void Speculation::after_waiting() {
  checked_ = nullptr;
  if (on_host_ && *on_host_ != 0) throw WrongGuess{};
}

void Speculation::settle() {
  if (!checked_) return;
  const RelaxedCapture relaxed;
  check(cudaEventSynchronize(checked_.get()));
  after_waiting();
}

}  // namespace keyfold::cuda
