#include "cpu/runtime/crew.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace keyfold::cpu {
namespace {

/// A call's regions follow each other sooner than a sleeping thread wakes.
constexpr std::chrono::microseconds kPatience(30);

class Crew {
 public:
  Crew() = default;
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  ~Crew() {
    std::unique_lock lock(mutex_);
    dismissed_ = true;
    lock.unlock();
    posted_.notify_all();
    for (std::thread& helper : helpers_) helper.join();
  }

  /// A forked child has the record of the helpers, but not the threads.
  bool is_inherited() const { return process_ != getpid(); }

  void run(int workers, const std::function<void(int)>& f) {
    hire(workers - 1);
    std::unique_lock lock(mutex_);
    job_ = &f;
    waiting_ = unfinished_ = workers;
    lock.unlock();
    for (int helper = 1; helper < workers; ++helper) posted_.notify_one();
    lock.lock();
    work(lock);
    wait(lock, finished_, [this] { return unfinished_ == 0; });
  }

 private:
  void hire(int wanted) {
    try {
      while (std::ssize(helpers_) < wanted) helpers_.emplace_back([this] { serve(); });
    } catch (const std::system_error&) {
      return;  // Those that have started do the work.
    }
  }

  void serve() {
    for (std::unique_lock lock(mutex_); !dismissed_; work(lock)) {
      wait(lock, posted_, [this] { return waiting_ > 0 || dismissed_; });
    }
  }

  void work(std::unique_lock<std::mutex>& lock) {
    while (waiting_ > 0) {
      const int worker = --waiting_;
      lock.unlock();
      (*job_)(worker);
      lock.lock();
      if (--unfinished_ == 0) finished_.notify_one();
    }
  }

  template <class Ready>
  static void wait(std::unique_lock<std::mutex>& lock, std::condition_variable& news, Ready ready) {
    lock.unlock();
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    while (!ready() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    lock.lock();
    news.wait(lock, ready);
  }

  pid_t process_ = getpid();
  std::vector<std::thread> helpers_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable finished_;
  const std::function<void(int)>* job_ = nullptr;
  // These change only under the mutex.
  std::atomic<int> waiting_ = 0;
  std::atomic<int> unfinished_ = 0;
  std::atomic<bool> dismissed_ = false;
};

struct Dismiss {
  void operator()(const Crew* crew) const {
    if (!crew->is_inherited()) delete crew;
  }
};

}  // namespace

void run_crew(int workers, const std::function<void(int)>& f) {
  thread_local std::unique_ptr<Crew, Dismiss> crew;
  if (!crew || crew->is_inherited()) crew.reset(new Crew);
  crew->run(workers, f);
}

}  // namespace keyfold::cpu
