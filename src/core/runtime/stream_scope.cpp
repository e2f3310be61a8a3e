#include "keyfold/runtime.h"

namespace keyfold {
namespace {

thread_local void* current_stream = nullptr;

}  // namespace

StreamScope::StreamScope(void* stream) : previous_(current_stream) { current_stream = stream; }

StreamScope::~StreamScope() { current_stream = previous_; }

void* StreamScope::current() { return current_stream; }

}  // namespace keyfold
