// Threads. Workers of one region may run one after another, so they must never wait for each other.
#pragma once

#include <algorithm>
#include <atomic>

#include "core/portable.h"
#include "core/runtime/pool_scope.h"
#include "cpu/runtime/meter.h"

namespace keyfold::cpu {

void set_thread_limit(int threads);
int thread_limit();

/// How many threads a region started here may use: 1 inside another region.
int available_threads();

/// How many workers `work` deserves if each should get at least `grain` of it.
int workers_for(int64_t work, int64_t grain);

/// For tests: while on, every grain counts as 1, so that small inputs reach many workers.
void ignore_grains(bool on);

void run_workers(int workers, PoolScope::Work work, void* context);

/// Calls f(worker) for each worker, in the standard floating-point mode. If any throw, the
/// exception of the lowest worker reaches the caller.
template <class F>
void parallel(int workers, F f) {
  if (workers == 1) return f(0);
  run_workers(
      workers, [](void* context, int worker) { (*static_cast<F*>(context))(worker); }, &f);
}

/// Where part `part` of `parts` near-equal parts of [0, size) begins.
inline int64_t part_begin(int64_t size, int64_t parts, int64_t part) {
  return size / parts * part + std::min(part, size % parts);
}

/// Calls f(worker, begin, end) with one consecutive share of [0, size) for each worker.
template <class F>
void parallel_ranges(int workers, int64_t size, F f) {
  parallel(workers, [&](int worker) {
    f(worker, part_begin(size, workers, worker), part_begin(size, workers, worker + 1));
  });
}

/// Calls f(worker, task) for each task, handing them to whichever worker is free.
template <class F>
void parallel_tasks(int workers, int64_t tasks, F f) {
  std::atomic<int64_t> next = 0;
  parallel(workers, [&](int worker) {
    for (int64_t task = next++; task < tasks; task = next++) {
      f(worker, task);
      if (workers > 1) RegionMeter::next_task();
    }
  });
}

}  // namespace keyfold::cpu
