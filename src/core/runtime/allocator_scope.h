// Where a thread's GPU memory comes from.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "keyfold/export.h"

namespace keyfold {

/// While it lives, this thread's GPU results and scratch are another program's memory.
class KEYFOLD_API AllocatorScope {
 public:
  /// Returns memory that is taken and given back in the order of the current stream, or null if
  /// the GPU has too little left.
  using Allocate = std::function<std::shared_ptr<void>(int gpu, std::int64_t bytes)>;

  /// An empty function means keyfold's own pool.
  explicit AllocatorScope(Allocate allocate);
  ~AllocatorScope();
  AllocatorScope(const AllocatorScope&) = delete;
  AllocatorScope& operator=(const AllocatorScope&) = delete;

  /// That of this thread's innermost scope, or null for the pool.
  static const Allocate* current();

 private:
  Allocate allocate_;
  const AllocatorScope* previous_;
};

/// While it lives, only scratch is another program's memory. A Plan's arrays stay in keyfold's
/// pool, which keeps them for each stream and graph that uses them; no framework sees those uses.
class PlanMemoryScope {
 public:
  PlanMemoryScope();
  ~PlanMemoryScope();
  PlanMemoryScope(const PlanMemoryScope&) = delete;
  PlanMemoryScope& operator=(const PlanMemoryScope&) = delete;

  static bool is_open();
};

}  // namespace keyfold
