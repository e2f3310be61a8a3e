#include "cpu/runtime/meter.h"

#include <algorithm>
#include <ctime>
#include <memory>
#include <utility>

namespace keyfold::cpu {
namespace {

thread_local Metered* metered = nullptr;
thread_local RegionMeter* entered = nullptr;
thread_local double task_started = 0;

double thread_seconds() {
  timespec now = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

}  // namespace

Metered meter(const std::function<void()>& call) {
  Metered total;
  const auto stop = [](const Metered*) { metered = nullptr; };
  const std::unique_ptr<Metered, decltype(stop)> running(metered = &total);
  const double started = thread_seconds();
  call();
  // Each region has taken back what this thread spent in it.
  const double elapsed = thread_seconds() - started;
  return {total.work + elapsed, total.critical_path + elapsed};
}

RegionMeter::RegionMeter(int workers) : total_(metered), workers_(workers) {
  if (total_ != nullptr) started_ = thread_seconds();
}

RegionMeter::~RegionMeter() {
  if (total_ == nullptr) return;
  const double elapsed = thread_seconds() - started_;
  total_->work += work_ - elapsed;
  total_->critical_path += std::max(longest_task_, work_ / workers_) - elapsed;
}

void RegionMeter::enter() {
  if (total_ == nullptr) return;
  entered = this;
  task_started = thread_seconds();
}

void RegionMeter::next_task() {
  if (entered == nullptr) return;
  const double now = thread_seconds();
  const double seconds = now - std::exchange(task_started, now);
  const std::lock_guard lock(entered->mutex_);
  entered->work_ += seconds;
  entered->longest_task_ = std::max(entered->longest_task_, seconds);
}

void RegionMeter::leave() {
  next_task();
  entered = nullptr;
}

}  // namespace keyfold::cpu
