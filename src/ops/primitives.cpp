#include "ops/primitives.h"

#include "core/reductions/dot.h"
#include "keyfold/cumulative.h"
#include "ops/call.h"
#include "ops/rules.h"
#include "ops/segment_ids.h"

namespace keyfold {
namespace {

Ids lenient_ids(const Call& call, const char* argument, const Tensor& ids, int64_t limit) {
  call.check(argument, ids);
  check_indices(argument, ids.spec());
  require_shape(argument, ids.spec(), Shape{kUnknown}, "a vector");
  return {aligned(ids), {.limit = limit, .drop_below = true, .drop_above = true}};
}

}  // namespace

Tensor count_up(int64_t length, Device device) {
  const Tensor numbers =
      backend_for(device).filled({length}, DType::Int64, Element::of(int64_t{1}));
  return cumulative(numbers, Reduce::Sum, {.exclusive = true, .out = numbers});
}

Tensor dot(const Tensor& a, const Tensor& a_ids, const Tensor& b,
           const std::optional<Tensor>& b_ids, DType accumulator) {
  const Call call("dot", "a", a);
  call.check("b", b);
  check_arithmetic("a", a.dtype());
  check_arithmetic("b", b.dtype());
  if (accumulator != DType::Float32 && accumulator != DType::Float64 && !is_complex(accumulator)) {
    fail<TypeError>("dtype is ", accumulator, "; use float32, float64 or a complex type");
  }
  Shape shape = *require_shape("a", a.spec(), Shape{kUnknown, kUnknown, kUnknown, kUnknown},
                               "(outer, length, heads, depth)");
  Dot problem = {.accumulator = accumulator, .a_ids = lenient_ids(call, "a_ids", a_ids, shape[1])};
  shape[1] = b_ids ? kUnknown : a_ids.size();
  require_shape("b", b.spec(), shape, "to match a and a_ids");
  if (b_ids) {
    require_shape("b_ids", b_ids->spec(), a_ids.shape(), "the shape of a_ids");
    problem.b_ids = lenient_ids(call, "b_ids", *b_ids, b.shape()[1]);
  }
  problem.a = arrange(a, split_axes(a.shape(), 1, 2));
  problem.b = arrange(b, split_axes(b.shape(), 1, 2));
  problem.out = call.backend().allocate({a_ids.size(), shape[2]}, accumulator);
  call.backend().dot(problem);
  return problem.out;
}

Tensor take(const Tensor& values, const Tensor& ids, int64_t axis,
            const std::optional<Tensor>& out) {
  const Call call("take", "values", values);
  const int along = normalize_axis("axis", axis, "values", values.rank());
  const Ids keys = lenient_ids(call, "ids", ids, values.shape()[along]);
  Shape shape = values.shape();
  shape[along] = ids.size();
  Tensor result = out ? *out : call.backend().allocate(shape, values.dtype());
  call.backend().gather(arrange(values, split_axes(values.shape(), along, along + 1)), keys,
                        result.reshape(split_axes(shape, along, along + 1)));
  return result;
}

Tensor locate(const Tensor& indices, const Shape& limits, const Shape& scales,
              const Shape& position_scales) {
  const Call call("locate", "indices", indices);
  check_indices("indices", indices.spec());
  if (indices.rank() != position_scales.size() + 1 || indices.shape().back() != limits.size() ||
      scales.size() != limits.size()) {
    fail<ValueError>("indices has the shape ", indices.shape(), "; it needs an axis for each of ",
                     position_scales, ", then an entry for each of ", limits, " and ", scales);
  }
  return call.backend().locate(Tuples{aligned(indices),
                                      limits,
                                      scales,
                                      position_scales,
                                      {.wrap = true, .drop_below = true, .drop_above = true}});
}

IdRule key_rule(int64_t low, int64_t limit, bool wrap, std::string_view invalid) {
  const bool drops_negative = invalid == "drop negative";
  IdRule rule = drops_negative || invalid == "raise only"
                    ? IdRule{.limit = limit, .drop_below = drops_negative}
                    : rule_for(parse_invalid(invalid), limit);
  rule.low = low;
  rule.wrap = wrap;
  return rule;
}

Tensor to_keys(const Tensor& ids, const IdRule& rule, const char* argument,
               const std::optional<Tensor>& among) {
  const Call call("to_keys", argument, ids);
  call.check("among", among);
  check_indices(argument, ids.spec());
  const Ids flat = flat_ids(argument, ids, rule);
  if (!among) return call.backend().locate(flat).reshape(ids.shape());
  require_shape("among", among->spec(), ids.shape(), "the shape of the ids");
  Tensor keys = clone(among->to(DType::Int64));
  call.backend().drop_with_rows(keys.reshape({keys.size()}), flat);
  return keys;
}

Tensor evaluate_each(Term term, Finish finish, const Tensor& x,
                     const std::optional<Tensor>& center) {
  const Call call("evaluate_each", "x", x);
  call.check("center", center);
  const Backend& backend = call.backend();
  // The sum of a single row does the arithmetic, and keeps all but the sign of a zero.
  const Shape row = {1, 1, x.size()};
  const Tensor id = backend.filled({1}, DType::Int64);
  Fold fold = {.accumulator = x.dtype(), .values = arrange(x, row), .term = term, .finish = finish};
  if (center) fold.center = center->to(x.dtype()).reshape(row);
  fold.out = backend.allocate(row, x.dtype());
  backend.fold(fold, Ids{id, {.limit = 1, .drop_below = true, .drop_above = true}});
  return fold.out.reshape(x.shape());
}

}  // namespace keyfold
