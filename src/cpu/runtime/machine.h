#pragma once

#include <cstdint>

namespace keyfold::cpu {

struct Machine {
  int threads = 1;
  int64_t l2_bytes = 512 << 10;  ///< For each core.
  int64_t l3_bytes = 32 << 20;   ///< For all of them.
};

/// The threads that a region started here may use. Caches that the system does not report keep
/// their defaults.
Machine this_machine();

}  // namespace keyfold::cpu
