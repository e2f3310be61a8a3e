// An operator's whole work is queued on the guess that its ids are good, and the host then waits
// once, only for the kernels that check them. Kernels that would act on a wrong guess leave at
// once. The operator then runs again without guessing, and so raises what the CPU raises.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "cuda/runtime/alarm.h"
#include "cuda/runtime/pinned.h"
#include "cuda/runtime/queue.h"

namespace keyfold::cuda {

class Speculation {
 public:
  /// As Backend::speculate.
  static void run(int gpu, const std::function<void()>& work);

  /// The one that this queue's work is part of, or null.
  static Speculation* of(const Queue& queue);

  /// What a kernel must look at before it trusts ids or writes to the user's memory.
  static Alarm gate(const Queue& queue);

  /// For a kernel that cannot look: waits for the checks, unless the operator made `tensor`.
  static void before_writing(const Queue& queue, const Tensor& tensor);

  Speculation(const Speculation&) = delete;
  Speculation& operator=(const Speculation&) = delete;

  /// For a kernel that checks the guess. Call `expect` after launching it.
  Alarm alarm();
  void expect();

  void note_new(const void* memory, int64_t bytes);

  /// Ends the first run if the guess was wrong. The host has just waited for the stream.
  void after_waiting();

 private:
  explicit Speculation(const Queue& queue);
  ~Speculation();

  void settle();

  const Queue& queue_;
  Scratch<Counter> first_;
  PinnedWord on_host_;
  Event checked_;  ///< Null if no check is under way.
  std::vector<std::pair<uintptr_t, int64_t>> new_memory_;
};

}  // namespace keyfold::cuda
