// XLA's threads, stream and GPU memory, lent to keyfold for one call.
#pragma once

#include <optional>

#include "core/runtime/allocator_scope.h"
#include "core/runtime/pool_scope.h"
#include "keyfold/runtime.h"
#include "xla/ffi/api/c_api.h"

namespace keyfold::xla {

/// XLA calls from any of its threads, and OpenMP would start a team for each of them.
class CpuScope {
 public:
  explicit CpuScope(const XLA_FFI_CallFrame& frame);

 private:
  std::optional<PoolScope> pool_;  ///< Absent if XLA lends no pool.
};

class GpuScope {
 public:
  explicit GpuScope(const XLA_FFI_CallFrame& frame);

 private:
  StreamScope stream_;
  AllocatorScope allocator_;
};

}  // namespace keyfold::xla
