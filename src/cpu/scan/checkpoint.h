// Where a long scan can be interrupted.
#pragma once

#include <atomic>
#include <functional>

#include "core/portable.h"

namespace keyfold::cpu::interpreter {

/// What the workers of one scan share. Only the caller's thread may poll, so the others watch it.
class Interruption {
 public:
  explicit Interruption(const std::function<void()>& poll) : poll_(poll) {}

  /// Throws if the scan is to end. Worker 0, which is the caller's thread, throws the reason.
  void check(int worker);

  /// Runs a worker's share. Worker 0 then goes on polling while another is still at work.
  void run(int worker, const std::function<void()>& share);

 private:
  const std::function<void()>& poll_;
  std::atomic<bool> has_ended_ = false;
  std::atomic<int> at_work_ = 0;
};

/// One worker's account of the work that it has done since it last checked.
class Checkpoint {
 public:
  /// In elements. The slowest operations take a tenth of a second for so many.
  static constexpr double kInterval = 1 << 21;

  Checkpoint(Interruption& interruption, int worker)
      : interruption_(interruption), worker_(worker) {}

  void pass(double work) {
    unchecked_ += work;
    if (unchecked_ < kInterval) return;
    unchecked_ = 0;
    interruption_.check(worker_);
  }

 private:
  Interruption& interruption_;
  int worker_;
  double unchecked_ = 0;
};

}  // namespace keyfold::cpu::interpreter
