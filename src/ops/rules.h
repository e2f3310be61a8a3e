// Pieces of shape and type rules. All of them accept unknown dimensions and ranks.
#pragma once

#include <initializer_list>
#include <optional>

#include "core/arrays/dtypes.h"
#include "keyfold/options.h"
#include "keyfold/shape.h"

namespace keyfold {

/// Refuses dimensions below kUnknown.
void check_dimensions(const char* argument, const Spec& spec);

/// The same, for an array that must hold integers.
void check_indices(const char* argument, const Spec& spec);

/// Refuses float8 and, if `real_only`, complex types.
void check_arithmetic(const char* argument, DType dtype, bool real_only = false);

/// Refuses a `dtype=` that is float8, or of an earlier kind than the values that it must hold.
void check_result_dtype(DType result, DType values);

void check_reduce(Reduce reduce, std::initializer_list<Reduce> allowed);

/// The axis counted from 0. Throws ValueError outside [-rank, rank).
int normalize_axis(const char* argument, int64_t axis, const char* array, int rank);

/// All that two descriptions of one shape tell, or nothing if they contradict each other.
std::optional<Shape> merge_shapes(const Shape& a, const Shape& b);

/// Merges `spec`'s shape into `expected`, which `source` explains in the error.
std::optional<Shape> require_shape(const char* argument, const Spec& spec,
                                   const std::optional<Shape>& expected, const char* source);

/// Checks that `out` has the result's type and shape, and returns all that the two tell.
Spec merge_out(const Spec& result, const std::optional<Spec>& out);

/// The Combine behind Sum, Prod, Min or Max.
Combine combine_for(Reduce reduce);

inline std::optional<Spec> spec_of(const std::optional<Tensor>& tensor) {
  return tensor ? std::optional<Spec>(tensor->spec()) : std::nullopt;
}

}  // namespace keyfold
