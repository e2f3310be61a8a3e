#include "cpu/runtime/machine.h"

#include <unistd.h>

#include "cpu/runtime/parallel.h"

namespace keyfold::cpu {

Machine this_machine() {
  static const Machine caches = [] {
    Machine found;
    if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) found.l2_bytes = bytes;
    if (const int64_t bytes = sysconf(_SC_LEVEL3_CACHE_SIZE); bytes > 0) found.l3_bytes = bytes;
    return found;
  }();
  return {available_threads(), caches.l2_bytes, caches.l3_bytes};
}

}  // namespace keyfold::cpu
