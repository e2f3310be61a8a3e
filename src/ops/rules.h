// Pieces of shape and type rules. All of them accept unknown dimensions and ranks.
#pragma once

#include <optional>

#include "core/arrays/dtypes.h"
#include "core/reductions/table.h"
#include "keyfold/shape.h"

namespace keyfold {

/// Refuses dimensions below kUnknown.
void check_dimensions(const char* argument, const Spec& spec);

/// The same, for an array that must hold integers.
void check_indices(const char* argument, const Spec& spec);

/// Refuses float8 and, if `real_only`, complex types.
void check_arithmetic(const char* argument, DType dtype, bool real_only = false);

/// The type that values of type `x` count as under that rule.
DType value_dtype(const ReductionRule& rule, DType x);

/// Refuses an `x` that the rule does not take, and a `requested` type that cannot hold the result.
DType result_dtype(const ReductionRule& rule, DType x, const std::optional<DType>& requested);

/// Throws a ValueError that lists the allowed reductions, unless `reduce` is one of them.
ReductionRule checked_rule(Reduce reduce, TakesReduce is_allowed);

/// The axis counted from 0. Throws ValueError outside [-rank, rank).
int normalize_axis(const char* argument, int64_t axis, const char* array, int rank);

/// All that two descriptions of one shape tell, or nothing if they contradict each other.
std::optional<Shape> merge_shapes(const Shape& a, const Shape& b);

/// Merges `spec`'s shape into `expected`, which `source` explains in the error.
std::optional<Shape> require_shape(const char* argument, const Spec& spec,
                                   const std::optional<Shape>& expected, const char* source);

/// The same for an array that must broadcast to `expected`.
std::optional<Shape> require_broadcast(const char* argument, const Spec& spec,
                                       const std::optional<Shape>& expected, const char* source);

/// Checks that `out` has the result's type and shape, and returns all that the two tell.
Spec merge_out(const Spec& result, const std::optional<Spec>& out);

inline std::optional<Spec> spec_of(const std::optional<Tensor>& tensor) {
  return tensor ? std::optional<Spec>(tensor->spec()) : std::nullopt;
}

}  // namespace keyfold
