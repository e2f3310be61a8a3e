#include "ops/rules.h"

namespace keyfold {

void check_dimensions(const char* argument, const Spec& spec) {
  if (!spec.shape) return;
  for (const int64_t length : *spec.shape) {
    if (length < kUnknown) {
      fail<ValueError>(argument, " has the shape ", *spec.shape,
                       "; a dimension is 0 or more, or unknown");
    }
  }
}

void check_indices(const char* argument, const Spec& spec) {
  check_dimensions(argument, spec);
  if (!is_integer(spec.dtype)) {
    fail<TypeError>(argument, " is ", spec.dtype, "; it must have an integer type");
  }
}

void check_arithmetic(const char* argument, DType dtype, bool real_only) {
  if (is_float8(dtype)) {
    fail<TypeError>(argument, " is ", dtype,
                    ", which is only moved and printed; convert it to float16 or wider");
  }
  if (real_only && is_complex(dtype)) {
    fail<TypeError>(argument, " is ", dtype, "; this reduction needs a real type");
  }
}

DType value_dtype(const ReductionRule& rule, DType x) {
  return rule.result == ResultType::Inexact && kind_of(x) < Kind::Float ? DType::Float64 : x;
}

DType result_dtype(const ReductionRule& rule, DType x, const std::optional<DType>& requested) {
  check_arithmetic("x", x, !rule.takes_complex);
  const DType values = value_dtype(rule, x);
  const auto always = [&](DType fixed, const char* what) {
    if (requested && *requested != fixed) {
      fail<TypeError>("dtype is ", *requested, "; ", what, " are ", fixed, ", so leave it out");
    }
    return fixed;
  };
  switch (rule.result) {
    case ResultType::Position: return always(DType::Int64, "positions");
    case ResultType::Count: return always(DType::Int64, "counts");
    case ResultType::Truth: return always(DType::Bool, "the results of any and all");
    case ResultType::Counted:
      if (!requested && x == DType::Bool) return DType::Int64;
      break;
    case ResultType::Input:
    case ResultType::Inexact: break;
  }
  if (!requested) return values;
  check_arithmetic("dtype", *requested, !rule.takes_complex);
  if (kind_of(*requested) < kind_of(values)) {
    fail<TypeError>("dtype is ", *requested, ", which cannot hold a result computed in ", values,
                    "; use a type of that kind, and convert the result");
  }
  return *requested;
}

ReductionRule checked_rule(Reduce reduce, TakesReduce is_allowed) {
  if (!rule_of(reduce).name.empty() && is_allowed(reduce)) return rule_of(reduce);
  fail<ValueError>("reduce is ", reduce, "; use one of ", list_reductions(is_allowed));
}

int normalize_axis(const char* argument, int64_t axis, const char* array, int rank) {
  if (rank == 0) fail<ValueError>(array, " has rank 0; it needs at least one axis");
  if (axis < -rank || axis >= rank) {
    fail<ValueError>(argument, " is ", axis, " but ", array, " has rank ", rank,
                     "; it must lie in [", -rank, ", ", rank, ")");
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::optional<Shape> merge_shapes(const Shape& a, const Shape& b) {
  if (a.size() != b.size()) return std::nullopt;
  Shape merged = a;
  for (int axis = 0; axis < a.size(); ++axis) {
    if (a[axis] == kUnknown) merged[axis] = b[axis];
    if (b[axis] != kUnknown && b[axis] != merged[axis]) return std::nullopt;
  }
  return merged;
}

std::optional<Shape> require_shape(const char* argument, const Spec& spec,
                                   const std::optional<Shape>& expected, const char* source) {
  check_dimensions(argument, spec);
  if (!spec.shape || !expected) return expected ? expected : spec.shape;
  auto merged = merge_shapes(*spec.shape, *expected);
  if (!merged) {
    fail<ValueError>(argument, " has the shape ", *spec.shape, "; it must be ", *expected, ", ",
                     source);
  }
  return merged;
}

std::optional<Shape> require_broadcast(const char* argument, const Spec& spec,
                                       const std::optional<Shape>& expected, const char* source) {
  check_dimensions(argument, spec);
  if (!spec.shape || !expected) return expected;
  Shape stretched;
  while (stretched.size() + spec.shape->size() < expected->size()) stretched.push_back(kUnknown);
  for (const int64_t length : *spec.shape) stretched.push_back(length == 1 ? kUnknown : length);
  std::optional<Shape> merged = merge_shapes(*expected, stretched);
  if (!merged) {
    fail<ValueError>(argument, " has the shape ", *spec.shape, "; it must broadcast to ", *expected,
                     ", ", source, ", with their last axes aligned");
  }
  return merged;
}

Spec merge_out(const Spec& result, const std::optional<Spec>& out) {
  if (!out) return result;
  if (out->dtype != result.dtype) {
    fail<TypeError>("out is ", out->dtype, "; it must be ", result.dtype, ", the result's type");
  }
  return {require_shape("out", *out, result.shape, "the result's shape"), result.dtype};
}

}  // namespace keyfold
