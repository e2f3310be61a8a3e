#include "cpu/runtime/machine.h"

#include <fstream>
#include <string>

#include "cpu/runtime/parallel.h"

namespace keyfold::cpu {
namespace {

/// Linux numbers a core's caches from 0, with two for the first level. sysconf knows none on Arm,
/// and on AMD adds up third-level caches that no one core can use.
void read_cache_size(int level, int64_t& bytes) {
  std::ifstream size("/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(level) + "/size");
  if (int64_t kibibytes = 0; size >> kibibytes && kibibytes > 0) bytes = kibibytes << 10;
}

}  // namespace

Machine this_machine() {
  static const Machine caches = [] {
    Machine found;
    read_cache_size(2, found.l2_bytes);
    read_cache_size(3, found.l3_bytes);
#ifdef __x86_64__
    found.can_bypass_l3 = __builtin_cpu_is("amd");
#endif
    return found;
  }();
  Machine machine = caches;
  machine.threads = available_threads();
  return machine;
}

}  // namespace keyfold::cpu
