// A block's threads as fibers, which switch at barriers and warp exchanges.
#include <cuda_runtime.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <vector>

thread_local uint4 keyfold_dynamic_shared[simulator::kSharedBytes / sizeof(uint4)];

namespace simulator {
namespace {

constexpr unsigned kLanes = 32;
constexpr unsigned kMostThreads = 1024;
constexpr size_t kStackBytes = 256 * 1024;

enum class State { Ready, AtWarp, AtBlock, Done };

struct Fiber {
  void* registers[5] = {};
  bool started = false;
  State state = State::Done;
  uint64_t offered = 0;
};

Fiber scheduler;
std::array<Fiber, kMostThreads> fibers;
const std::function<void()>* thread_body = nullptr;
std::array<uint64_t, kLanes> warp_values;
int block_votes = 0;
std::minstd_rand chance;

// swapcontext makes a system call each time, so it would take a hundred times as long as these.
__attribute__((noinline, no_sanitize("address"))) void jump_to(Fiber& fiber) {
  __builtin_longjmp(fiber.registers, 1);
}

void start_fiber();

__attribute__((noinline, no_sanitize("address"))) void switch_fibers(Fiber& from, Fiber& to) {
  if (__builtin_setjmp(from.registers) != 0) return;
  from.started = true;
  if (to.started) jump_to(to);
  start_fiber();
}

void pause(State state, uint64_t offered) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = state;
  fiber.offered = offered;
  switch_fibers(fiber, scheduler);
}

void serve_threads() {
  for (;;) {
    (*thread_body)();
    pause(State::Done, 0);
  }
}

__attribute__((no_sanitize("address"))) void start_fiber() {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_size = kStackBytes;
  context.uc_stack.ss_sp =
      mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  makecontext(&context, serve_threads, 0);
  setcontext(&context);
}

/// Runs one warp as far ahead of the others as it may go.
void run_warp(unsigned first) {
  for (;;) {
    const unsigned scramble = chance() % kLanes;
    unsigned waiting = 0;
    for (unsigned turn = 0; turn < kLanes; ++turn) {
      threadIdx.x = first + (turn ^ scramble);
      Fiber& fiber = fibers[threadIdx.x];
      if (fiber.state == State::Ready) switch_fibers(scheduler, fiber);
      if (fiber.state == State::AtWarp) ++waiting;
    }
    if (waiting == 0) return;
    if (waiting < kLanes) violation("only some lanes of a warp reached a warp function");
    for (unsigned lane = 0; lane < kLanes; ++lane) {
      warp_values[lane] = fibers[first + lane].offered;
      fibers[first + lane].state = State::Ready;
    }
  }
}

std::vector<unsigned> shuffled(unsigned count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), chance);
  return order;
}

void run_block(unsigned threads) {
  for (;;) {
    for (unsigned thread = 0; thread < threads; ++thread) fibers[thread].state = State::Ready;
    for (const unsigned warp : shuffled(threads / kLanes)) run_warp(warp * kLanes);
    unsigned waiting = 0;
    block_votes = 0;
    for (unsigned thread = 0; thread < threads; ++thread) {
      if (fibers[thread].state == State::AtBlock) ++waiting;
      block_votes += static_cast<int>(fibers[thread].offered);
    }
    if (waiting == 0) return;
    if (waiting < threads) violation("only some threads of a block reached a barrier");
  }
}

}  // namespace

void violation(const char* rule) {
  fprintf(stderr, "simulated GPU: %s\n", rule);
  abort();
}

int meet_block(bool vote) {
  pause(State::AtBlock, vote ? 1 : 0);
  return block_votes;
}

const std::array<uint64_t, 32>& meet_warp(unsigned mask, uint64_t value) {
  if (mask != ~0U) violation("a warp function's mask must name all lanes");
  pause(State::AtWarp, value);
  return warp_values;
}

void run_grid(unsigned blocks, unsigned threads, size_t shared_bytes,
              const std::function<void()>& thread) {
  if (threads > kMostThreads || threads % kLanes != 0) violation("a block must be 1 to 32 warps");
  thread_body = &thread;
  gridDim.x = blocks;
  blockDim.x = threads;
  char* const shared = reinterpret_cast<char*>(keyfold_dynamic_shared);
  ASAN_POISON_MEMORY_REGION(shared + shared_bytes, kSharedBytes - shared_bytes);
  for (const unsigned block : shuffled(blocks)) {
    blockIdx.x = block;
    memset(shared, 0xa5, shared_bytes);
    run_block(threads);
  }
  ASAN_UNPOISON_MEMORY_REGION(shared, kSharedBytes);
}

}  // namespace simulator

cudaError_t enqueue_kernel(const cudaLaunchConfig_t& config, void (*thread)(const void*),
                           const void* arguments, size_t bytes) {
  if (config.gridDim.x == 0) return cudaErrorInvalidValue;
  std::vector<uint4> copy(bytes / sizeof(uint4) + 1);
  memcpy(copy.data(), arguments, bytes);
  return simulator::enqueue(config.stream, [=] {
    simulator::run_grid(config.gridDim.x, config.blockDim.x, config.dynamicSmemBytes,
                        [&] { thread(copy.data()); });
  });
}
