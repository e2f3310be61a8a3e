// What a thread's calls run on: a CUDA stream, an allocator, and a pool of CPU threads.
#include <utility>

#include "core/runtime/allocator_scope.h"
#include "core/runtime/pool_scope.h"
#include "keyfold/runtime.h"

namespace keyfold {
namespace {

thread_local void* current_stream = nullptr;
thread_local const AllocatorScope* current_allocator = nullptr;
thread_local int plans_being_made = 0;
thread_local const PoolScope* current_pool = nullptr;

}  // namespace

StreamScope::StreamScope(void* stream) : previous_(current_stream) { current_stream = stream; }

StreamScope::~StreamScope() { current_stream = previous_; }

void* StreamScope::current() { return current_stream; }

AllocatorScope::AllocatorScope(Allocate allocate)
    : allocate_(std::move(allocate)), previous_(current_allocator) {
  current_allocator = this;
}

AllocatorScope::~AllocatorScope() { current_allocator = previous_; }

const AllocatorScope::Allocate* AllocatorScope::current() {
  const bool has_one = current_allocator != nullptr && current_allocator->allocate_;
  return has_one ? &current_allocator->allocate_ : nullptr;
}

PlanMemoryScope::PlanMemoryScope() { ++plans_being_made; }

PlanMemoryScope::~PlanMemoryScope() { --plans_being_made; }

bool PlanMemoryScope::is_open() { return plans_being_made > 0; }

PoolScope::PoolScope(int threads, Run run, const void* pool)
    : threads_(threads), run_(run), pool_(pool), previous_(current_pool) {
  current_pool = this;
}

PoolScope::~PoolScope() { current_pool = previous_; }

const PoolScope* PoolScope::current() { return current_pool; }

}  // namespace keyfold
