#pragma once

#include "keyfold/export.h"

namespace keyfold {

/// Another program's thread pool, used in place of OpenMP by this thread while the scope lives.
class KEYFOLD_API PoolScope {
 public:
  using Work = void (*)(void* context, int worker);
  /// Calls work(context, w) once for each w below `workers`, and returns when all have ended.
  using Run = void (*)(const void* pool, int workers, Work work, void* context);

  PoolScope(int threads, Run run, const void* pool);
  ~PoolScope();
  PoolScope(const PoolScope&) = delete;
  PoolScope& operator=(const PoolScope&) = delete;

  /// This thread's innermost scope, or null.
  static const PoolScope* current();

  int threads() const { return threads_; }
  void run(int workers, Work work, void* context) const { run_(pool_, workers, work, context); }

 private:
  int threads_;
  Run run_;
  const void* pool_;
  const PoolScope* previous_;
};

}  // namespace keyfold
