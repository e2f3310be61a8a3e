// Reading Groups that lie in host memory.
#pragma once

#include "core/backend.h"

namespace keyfold::cpu {

inline int64_t key_of(const Groups& groups, int64_t group) {
  return groups.keys.has_storage() ? groups.keys.data_as<int64_t>()[group] : group;
}

inline int64_t position_at(const Groups& groups, int64_t slot) {
  if (!groups.order.has_storage()) return slot;
  return groups.order.dtype() == DType::UInt32 ? groups.order.data_as<uint32_t>()[slot]
                                               : groups.order.data_as<int64_t>()[slot];
}

}  // namespace keyfold::cpu
