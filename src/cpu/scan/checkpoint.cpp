#include "cpu/scan/checkpoint.h"

#include <chrono>
#include <thread>

#include "core/fail.h"

namespace keyfold::cpu::interpreter {

void Interruption::check(int worker) {
  // Nobody sees this error: that of a lower worker comes first.
  if (has_ended_) fail<ValueError>("the scan was interrupted");
  if (worker != 0 || !poll_) return;
  try {
    poll_();
  } catch (...) {
    has_ended_ = true;
    throw;
  }
}

void Interruption::run(int worker, const std::function<void()>& share) {
  ++at_work_;
  try {
    share();
  } catch (...) {
    --at_work_;
    throw;
  }
  --at_work_;
  if (worker != 0 || !poll_) return;
  // It waits only for workers that are running, so workers may still run one after another.
  constexpr int kTurnsAwake = 1000;
  for (int64_t turn = 0; at_work_ > 0; ++turn) {
    std::this_thread::sleep_for(std::chrono::microseconds(turn < kTurnsAwake ? 0 : 100));
    std::this_thread::yield();
    check(worker);
  }
}

}  // namespace keyfold::cpu::interpreter
