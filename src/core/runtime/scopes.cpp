// What a thread's calls run on: a CUDA stream, and a pool of CPU threads.
#include "core/runtime/pool_scope.h"
#include "keyfold/runtime.h"

namespace keyfold {
namespace {

thread_local void* current_stream = nullptr;
thread_local const PoolScope* current_pool = nullptr;

}  // namespace

StreamScope::StreamScope(void* stream) : previous_(current_stream) { current_stream = stream; }

StreamScope::~StreamScope() { current_stream = previous_; }

void* StreamScope::current() { return current_stream; }

PoolScope::PoolScope(int threads, Run run, const void* pool)
    : threads_(threads), run_(run), pool_(pool), previous_(current_pool) {
  current_pool = this;
}

PoolScope::~PoolScope() { current_pool = previous_; }

const PoolScope* PoolScope::current() { return current_pool; }

}  // namespace keyfold
