// Indices into an array whose strides allow no three axes, as places in its memory. A few elements
// of a large array can then be read or changed where they lie.
#pragma once

#include <optional>

#include "core/backend.h"

namespace keyfold {

/// Index tuples, and the axis of data that each of their parts runs along.
struct IndexedAxes {
  static constexpr int64_t kNone = -1;

  Tensor tuples;        ///< (..., k).
  Shape own_axes;       ///< For each axis of `tuples` but the last; perhaps kNone.
  int first_entry = 0;  ///< The axis of a tuple's first entry. The others follow it.
  int first_whole = 0;  ///< From this axis on, each tuple names everything.
};

IndexedAxes axes_of_tuples(const Tensor& indices, int batch_dims);
IndexedAxes axes_of_elements(const Tensor& indices, int axis);

struct InMemory {
  /// (1, places, inner). It has gaps, and its rows may overlap, so only those that `keys` name may
  /// be touched. Fold is not bound to that; gather and assign are.
  Tensor memory;
  Ids keys;

  Shape update_shape() const { return {1, keys.values.size(), memory.shape()[2]}; }
};

/// The indices must have been checked: any that is out of range is dropped. Returns nothing if
/// that would take too many axes.
std::optional<InMemory> locate_in_memory(const Backend& backend, const Tensor& data,
                                         IndexedAxes axes);

}  // namespace keyfold
