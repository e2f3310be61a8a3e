// Scatters and gathers of single elements along one axis, as a plain loop over the indices.
#pragma once

#include <optional>

#include "core/backend.h"

namespace keyfold::cpu {

/// Indices shaped (outer, length, inner) into data shaped (outer, limit, inner), both row-major.
struct Elements {
  const Tensor& indices;
  int64_t outer = 1;
  int64_t length = 1;
  int64_t limit = 0;
  int64_t inner = 1;

  /// How many independent vectors of indices there are.
  int64_t lines() const { return outer * inner; }
};

/// For keys and arrays that are laid out so. Both have the kernels' three axes.
std::optional<Elements> find_elements(Keys keys, const Tensor& by_position, const Tensor& by_key);

bool has_element_loop(DType dtype);

// These return false for what they do not take, an index out of range included. A scatter's `out`
// is then unchanged.

bool try_gather_elements(const Elements& elements, const Tensor& data, const Tensor& out);
bool try_assign_elements(const Elements& elements, const Assign& assign);
/// For a fold with a start, of a type that has the loop.
bool try_fold_elements(const Elements& elements, const Fold& fold);

}  // namespace keyfold::cpu
