// Grouping ids for use within a call. Only a rule that can reject an id makes these wait.
#pragma once

#include <cuda_runtime.h>

#include "core/backend.h"
#include "cuda/keys/sort.h"
#include "cuda/tuning.h"

namespace keyfold::cuda {

/// Whether most keys cannot occur, so that work or memory for each key would be wasted.
inline bool is_sparse(const Ids& ids) {
  return ids.rule.limit / tuning::kSparseKeysPerId > ids.values.size();
}

inline bool fits_one_launch(const Ids& ids) {
  return ids.values.size() <= tuning::kMostIdsInOneLaunch &&
         ids.rule.limit <= tuning::kMostKeysInOneLaunch;
}

/// Whether keys and positions are sorted as 4-byte words.
inline bool sorts_narrow(const Ids& ids) {
  return ids.rule.limit <= UINT32_MAX && ids.values.size() <= UINT32_MAX;
}

/// One group for each key, of ids that fit one launch. `position_keys`, a UInt32 vector if it is
/// given, is filled as Groups describes it.
Groups group_in_one_launch(const Queue& queue, const Ids& ids, Lifetime lifetime,
                           const Tensor& position_keys = {});

/// The keys in order, a dropped one as the rule's limit, each with its position. Ids must sort
/// narrow to be given `position_keys`.
Pairs sort_by_key(const Queue& queue, const Ids& ids, Lifetime lifetime,
                  const Tensor& position_keys = {});

/// The same with a contiguous vector of 4-byte values in place of the positions. The ids sort
/// narrow.
Pairs sort_values_by_key(const Queue& queue, const Ids& ids, const Tensor& values);

/// Groups of sorted keys, without an order. If the ids are sparse there is a group for each
/// position, empty unless that is the last of its key, and `keys` has repeats and any type.
Groups groups_of_sorted(const Queue& queue, const Ids& ids, const Tensor& sorted_keys);

/// A Plan may have been made on another stream.
inline void use_groups(const Queue& queue, const Groups& groups) {
  for (const Tensor* part : {&groups.offsets, &groups.order, &groups.keys}) queue.use(*part);
}

/// The first index below `size` for which `is_past` holds, given that it holds from there on.
template <class Predicate>
__device__ int64_t first_where(int64_t size, Predicate is_past) {
  int64_t first = 0;
  while (first < size) {
    const int64_t middle = first + (size - first) / 2;
    if (is_past(middle)) {
      size = middle;
    } else {
      first = middle + 1;
    }
  }
  return first;
}

}  // namespace keyfold::cuda
