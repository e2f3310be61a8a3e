// How evenly a call's work is shared. Processor time tells that even with more threads than cores.
#pragma once

#include <functional>
#include <mutex>

namespace keyfold::cpu {

/// Seconds of processor time, without what it takes to wake threads.
struct Metered {
  double work = 0;
  /// What a core for each worker could not shorten: all serial steps, and each region's longest
  /// task or even share.
  double critical_path = 0;
};

Metered meter(const std::function<void()>& call);

/// Adds one parallel region to the `meter` that its thread is in, if any.
class RegionMeter {
 public:
  explicit RegionMeter(int workers);
  ~RegionMeter();
  RegionMeter(const RegionMeter&) = delete;
  RegionMeter& operator=(const RegionMeter&) = delete;

  /// A worker's thread calls these around its work, and `next_task` between two tasks.
  void enter();
  static void next_task();
  static void leave();

 private:
  Metered* total_;
  int workers_;
  double started_ = 0;
  std::mutex mutex_;
  double work_ = 0;
  double longest_task_ = 0;
};

}  // namespace keyfold::cpu
