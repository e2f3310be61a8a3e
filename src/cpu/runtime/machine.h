#pragma once

#include <cstdint>

namespace keyfold::cpu {

struct Machine {
  int threads = 1;
  int64_t l2_bytes = 512 << 10;  ///< For each core.
  int64_t l3_bytes = 32 << 20;   ///< For the cores that share one.
  /// A non-temporal prefetch fills the second-level cache and spares the third, as on AMD's Zen.
  bool can_bypass_l3 = false;
};

/// The threads that a region started here may use. Caches that the system does not report keep
/// their defaults.
Machine this_machine();

}  // namespace keyfold::cpu
