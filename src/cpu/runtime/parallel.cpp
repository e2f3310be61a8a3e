#include "cpu/runtime/parallel.h"

#include <omp.h>
#include <pthread.h>

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <mutex>
#include <string_view>
#include <utility>

#include "core/fail.h"
#include "core/runtime/float_mode.h"
#include "cpu/runtime/crew.h"
#include "cpu/runtime/team.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

constexpr int kMaxThreads = 1024;

std::atomic<int> chosen_limit = 0;
std::atomic<bool> grains_ignored = false;
thread_local bool inside_region = false;

/// Whether this process is a fork that has not run exec, as Linux's flags tell.
bool started_as_fork() {
  constexpr unsigned kForkedWithoutExec = 0x40;
  std::string status;
  std::getline(std::ifstream("/proc/self/stat"), status, '\0');
  unsigned flags = 0;
  const char* after_name = status.c_str() + (status.rfind(')') + 1);
  return std::sscanf(after_name, " %*c %*d %*d %*d %*d %*d %u", &flags) == 1 &&
         (flags & kForkedWithoutExec) != 0;
}

// A child inherits OpenMP's record of its pool but not the threads, and would wait for them
// forever. The pool may be another library's, from before this one was loaded.
std::atomic<bool> forked = started_as_fork();
const int kForkWatch = pthread_atfork(nullptr, nullptr, [] { forked = true; });

/// KEYFOLD_NUM_THREADS, or 0.
int limit_from_environment() {
  const char* variable = std::getenv("KEYFOLD_NUM_THREADS");
  if (variable == nullptr || *variable == '\0') return 0;
  const std::string_view text = variable;
  int threads = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), threads);
  if (parsed.ptr != text.end() || threads < 1 || threads > kMaxThreads) {
    fail<ValueError>("KEYFOLD_NUM_THREADS is \"", text, "\"; use a number from 1 to ", kMaxThreads);
  }
  return threads;
}

/// One parallel call: gives each worker the caller's context, and keeps the first failure.
class Region {
 public:
  Region(int workers, PoolScope::Work work, void* context)
      : work_(work), context_(context), meter_(workers) {}

  void run(int worker) noexcept {
    const StandardFloatMode float_mode;
    const OperatorName name(operator_name_, account_);
    const bool was_inside = std::exchange(inside_region, true);
    meter_.enter();
    try {
      work_(context_, worker);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (worker < failed_worker_) {
        failed_worker_ = worker;
        failure_ = std::current_exception();
      }
    }
    RegionMeter::leave();
    inside_region = was_inside;
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  PoolScope::Work work_;
  void* context_;
  RegionMeter meter_;
  const char* operator_name_ = OperatorName::current();
  OperatorName::Account account_ = OperatorName::account();
  std::mutex mutex_;
  int failed_worker_ = kMaxThreads;
  std::exception_ptr failure_;
};

void run_on_own_threads(int workers, Region& region) {
  // Asking for a smaller team would make libgomp end the spare threads, and start them again later.
  const auto team = [] {
    return std::min(std::max(team_size(), omp_get_max_threads()), thread_limit());
  };
  if (forked || kForkWatch != 0 || workers * tuning::kLeastThreadsPerCrewWorker <= team()) {
    return run_crew(workers, [&](int worker) { region.run(worker); });
  }
  run_team(std::max(workers, team()), [&](int thread, int threads) {
    for (int worker = thread; worker < workers; worker += threads) region.run(worker);
  });
}

}  // namespace

void set_thread_limit(int threads) {
  if (threads < 1 || threads > kMaxThreads) {
    fail<ValueError>("n is ", threads, "; use a number from 1 to ", kMaxThreads);
  }
  chosen_limit = threads;
}

int thread_limit() {
  if (const int chosen = chosen_limit; chosen > 0) return chosen;
  static const int from_environment = limit_from_environment();
  return from_environment > 0 ? from_environment : std::min(omp_get_max_threads(), kMaxThreads);
}

int available_threads() {
  if (inside_region) return 1;
  if (const PoolScope* pool = PoolScope::current())
    return std::clamp(pool->threads(), 1, kMaxThreads);
  return omp_in_parallel() != 0 ? 1 : thread_limit();
}

int workers_for(int64_t work, int64_t grain) {
  if (grains_ignored) grain = 1;
  if (work < 2 * grain) return 1;
  return static_cast<int>(std::min<int64_t>(work / grain, available_threads()));
}

void ignore_grains(bool on) { grains_ignored = on; }

void run_workers(int workers, PoolScope::Work work, void* context) {
  Region region(workers, work, context);
  if (const PoolScope* pool = PoolScope::current()) {
    const auto run = [](void* each, int worker) { static_cast<Region*>(each)->run(worker); };
    pool->run(workers, run, &region);
  } else {
    run_on_own_threads(workers, region);
  }
  region.rethrow();
}

}  // namespace keyfold::cpu
