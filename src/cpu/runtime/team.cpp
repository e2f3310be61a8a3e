#include "cpu/runtime/team.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

namespace keyfold::cpu {
namespace {

using Count = std::shared_ptr<std::atomic<int>>;

/// Counts a thread among a team's helpers until it ends. Another library's smaller team may end it.
class Membership {
 public:
  Membership() = default;
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership() { join(nullptr); }

  void join(const Count& team) {
    if (team == team_) return;
    if (team_) --*team_;
    team_ = team;
    if (team_) ++*team_;
  }

 private:
  Count team_;
};

const Count& own_helpers() {
  thread_local const Count helpers = std::make_shared<std::atomic<int>>();
  return helpers;
}

/// OMP_STACKSIZE in bytes, or 0.
size_t openmp_stack_size() {
  const char* text = std::getenv("OMP_STACKSIZE");
  size_t size = 0;
  char unit = 'k';
  if (text == nullptr || std::sscanf(text, "%zu %c", &size, &unit) < 1) return 0;
  const size_t power = std::string_view("bkmg").find(static_cast<char>(std::tolower(unit)));
  return power == std::string_view::npos ? 0 : size << 10 * power;
}

/// Starts up to that many threads like OpenMP's, all at once, and ends them again.
int count_startable(int wanted) {
  std::vector<pthread_t> threads;
  threads.reserve(wanted);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (const size_t bytes = openmp_stack_size()) pthread_attr_setstacksize(&attributes, bytes);
  const auto wait = [](void* gate) -> void* {
    const std::lock_guard passed(*static_cast<std::mutex*>(gate));
    return nullptr;
  };
  std::mutex gate;
  gate.lock();
  for (pthread_t thread = {};
       std::ssize(threads) < wanted && pthread_create(&thread, &attributes, wait, &gate) == 0;) {
    threads.push_back(thread);
  }
  gate.unlock();
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  return static_cast<int>(threads.size());
}

int affordable(int wanted) {
  // The kernel counts an ended thread for a moment longer.
  constexpr int kMargin = 2;
  constexpr std::chrono::seconds kPause(10);
  thread_local std::chrono::steady_clock::time_point paused_until;
  const int present = team_size();
  if (wanted <= present) return wanted;
  if (std::chrono::steady_clock::now() < paused_until) return present;
  const int started = count_startable(wanted - present + kMargin);
  if (started == wanted - present + kMargin) return wanted;
  // Near its limit, the process needs what is left for other things too.
  paused_until = std::chrono::steady_clock::now() + kPause;
  return std::clamp((present + started) / 2, present, wanted);
}

}  // namespace

int team_size() { return *own_helpers() + 1; }

void run_team(int wanted, const std::function<void(int, int)>& f) {
  const Count& helpers = own_helpers();
  const int threads = affordable(wanted);
#pragma omp parallel num_threads(threads)
  {
    thread_local Membership membership;
    if (omp_get_thread_num() != 0) membership.join(helpers);
    f(omp_get_thread_num(), omp_get_num_threads());
  }
}

}  // namespace keyfold::cpu
