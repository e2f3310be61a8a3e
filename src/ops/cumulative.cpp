#include "keyfold/cumulative.h"

#include <cstdlib>

#include "core/arrays/layout.h"
#include "core/reductions/prefix.h"
#include "ops/call.h"
#include "ops/narrowing.h"
#include "ops/primitives.h"
#include "ops/rules.h"
#include "ops/segment_ids.h"

namespace keyfold {
namespace {

/// The fold of no values of type `x`.
Element empty_fold(const ReductionRule& rule, DType x, DType accumulator) {
  if (rule.running == Running::Latest) return to_element(double{quiet_nan()}, accumulator, "fill");
  return visit_reduction(*rule.combine, accumulator, [&]<class R>() {
    using T = typename R::Value;
    if (rule.running == Running::AsLogarithms) return Element::of(convert<T>(lowest<float>()));
    if (!is_extreme(R::kKind) || is_float(x)) return Element::of(R::identity());
    constexpr bool kIsMin = R::kKind == Combine::Min;
    if (x == DType::Bool) return Element::of(convert<T>(kIsMin ? 1 : 0));
    // The accumulator's own extremes would wrap in a narrower result.
    return visit_integer(
        x, []<class X>() { return Element::of(convert<T>(kIsMin ? highest<X>() : lowest<X>())); });
  });
}

/// Puts `axis` last and the others in Prefix's order, merged where every operand allows it. The
/// order of independent axes is free, so no layout needs a copy.
void move_axis_last(Prefix& prefix, int axis) {
  const Shape shape = prefix.out.shape();
  Shape others;
  for (int other = 0; other < shape.size(); ++other) {
    if (other != axis && shape[other] > 1) others.push_back(other);
  }
  std::sort(others.begin(), others.end(), [&](int a, int b) {
    return std::abs(prefix.out.strides()[a]) > std::abs(prefix.out.strides()[b]);
  });

  const auto operands = {&prefix.x, &prefix.decay, &prefix.initial, &prefix.out};
  Shape finest;  // The last axis of each merged group.
  Shape lengths;
  for (const int64_t other : others) {
    const auto continues = [&](const Tensor* operand) {
      const Strides& strides = operand->strides();
      return !operand->has_storage() || strides[finest.back()] == strides[other] * shape[other];
    };
    if (finest.empty() || !std::all_of(operands.begin(), operands.end(), continues)) {
      finest.push_back(other);
      lengths.push_back(1);
    }
    finest[finest.size() - 1] = other;
    lengths[lengths.size() - 1] *= shape[other];
  }
  if (lengths.empty()) lengths.push_back(1);
  lengths.push_back(shape[axis]);

  for (Tensor* operand : operands) {
    if (!operand->has_storage()) continue;
    Strides strides;
    for (const int64_t other : finest) strides.push_back(operand->strides()[other]);
    if (strides.empty()) strides.push_back(0);
    strides.push_back(operand->strides()[axis]);
    *operand = operand->view(lengths, strides);
  }
}

Prefix lower(const Tensor& x, Reduce reduce, const CumulativeOptions& options, const Tensor& out) {
  const ReductionRule rule = rule_of(reduce);
  const DType values = value_dtype(rule, x.dtype());
  Prefix prefix;
  prefix.latest = rule.running == Running::Latest;
  prefix.combine = prefix.latest ? Combine::Sum : *rule.combine;
  prefix.skips_nan = options.skipna && is_inexact(x.dtype());
  prefix.logarithms = rule.running == Running::AsLogarithms;
  // An extreme is compared in the type of `x`, unless `initial` may need the result's wider one.
  const bool widens = options.initial && (kind_of(out.dtype()) > kind_of(values) ||
                                          itemsize(out.dtype()) > itemsize(values));
  const DType compared = widens && is_extreme(prefix.combine) ? out.dtype() : values;
  prefix.accumulator = accumulator_for(compared, out.dtype(), prefix.combine);
  const int axis = normalize_axis("axis", options.axis, "x", x.rank());
  if (options.initial) {
    const Tensor each =
        broadcast(options.initial->to(prefix.accumulator), without_axis(x.shape(), axis));
    prefix.initial = each.view(x.shape(), with_axis(each.strides(), axis, 0));
  }
  prefix.x = aligned(x);
  if (options.decay) prefix.decay = broadcast(aligned(*options.decay), x.shape());
  if (options.segments) prefix.segments = aligned(*options.segments);
  prefix.exclusive = options.exclusive;
  prefix.first = empty_fold(rule, values, prefix.accumulator);
  prefix.out = out;
  move_axis_last(prefix, axis);
  if (options.reverse) {
    for (Tensor* tensor : {&prefix.x, &prefix.decay, &prefix.segments, &prefix.out}) {
      if (tensor->has_storage()) *tensor = flip(*tensor, tensor->rank() - 1);
    }
  }
  return prefix;
}

/// Without gaps the last value is the one at hand, NaN or not: h = 0 * h + x, on its bits.
void move_last_values(const Backend& backend, const Tensor& x, CumulativeOptions options,
                      const Tensor& out) {
  const DType dtype = out.dtype();
  const Tensor values = x.dtype() == dtype ? x : x.to(dtype);
  std::optional<Tensor> initial = options.initial;
  if (initial) {
    const Prefix converting = {.accumulator = accumulator_for(dtype, dtype, Combine::Sum),
                               .out = out};
    check_narrowed_initial(backend, converting, *initial);
    initial = initial->to(dtype);
  } else if (options.skipna && is_inexact(dtype)) {
    initial = backend.filled({}, dtype, to_element(double{quiet_nan()}, dtype, "fill"));
  }
  options.decay = backend.filled({}, DType::Int32);
  const int64_t bytes = std::min<int64_t>(itemsize(dtype), 8);
  const DType word = parse_dtype(join_text("int", 8 * bytes));
  for (int64_t offset = 0; offset < itemsize(dtype); offset += bytes) {
    if (initial) options.initial = part_of_each(*initial, offset, word);
    backend.prefix(lower(part_of_each(values, offset, word), Reduce::Sum, options,
                         part_of_each(out, offset, word)));
  }
}

bool only_moves(Reduce reduce, const Tensor& x, const CumulativeOptions& options) {
  return rule_of(reduce).running == Running::Latest && !(options.skipna && is_inexact(x.dtype()));
}

void scan_runs(const Backend& backend, const Tensor& x, Reduce reduce,
               const CumulativeOptions& options, const Tensor& out) {
  if (only_moves(reduce, x, options)) return move_last_values(backend, x, options, out);
  const Prefix prefix = lower(x, reduce, options, out);
  if (options.initial) check_narrowed_initial(backend, prefix, *options.initial);
  if (options.decay) check_narrowed_decay(backend, prefix, *options.decay);
  backend.prefix(prefix);
}

/// Unless the back end needs no sort, sorts the positions by key, which makes each key a run.
Tensor scan_by_key(const Call& call, const Tensor& x, Reduce reduce, const SegmentIds& by,
                   const CumulativeOptions& options, const Spec& result) {
  const Backend& backend = call.backend();
  const int axis = normalize_axis("axis", options.axis, "x", x.rank());
  const Shape split = split_axes(x.shape(), axis, axis + 1);
  SegmentKeys keys(call, by, std::nullopt, {}, "by");
  const Output output(backend, result, options.out, split, {});
  if (x.size() == 0) return output.finish();
  if (!options.out && !options.reverse && !only_moves(reduce, x, options)) {
    const Prefix prefix = lower(x, reduce, options, output.target().reshape(x.shape()));
    if (backend.prefix_by_key(prefix, keys.by_position(), keys.num_segments()))
      return output.finish();
  }
  const Groups& groups = keys.groups();
  Tensor order = groups.order.has_storage() ? groups.order : count_up(groups.size, x.device());

  CumulativeOptions sorted = options;
  Groups in_order = groups;
  in_order.order = in_order.position_keys = {};
  const Tensor runs = backend.locate(in_order);
  sorted.segments = runs;
  const int decay_axis = options.decay ? axis - x.rank() + options.decay->rank() : -1;
  if (options.decay && decay_axis >= 0 && options.decay->shape()[decay_axis] > 1) {
    sorted.decay = take(*options.decay, order, decay_axis);
  }
  const Tensor values = take(x, order, axis, backend.allocate_recycled(x.shape(), x.dtype()));
  const Tensor results =
      x.dtype() == result.dtype ? values : backend.allocate_recycled(x.shape(), result.dtype);
  scan_runs(backend, values, reduce, sorted, results);

  Tensor start = output.target();
  if (std::holds_alternative<Plan>(by)) {  // It may have dropped some positions.
    order = to_keys(runs, rule_for(Invalid::Drop, keys.num_segments()), "by", order);
    start = broadcast(backend.filled({}, result.dtype), split);
  }
  backend.assign({results.reshape(split), start, output.target()},
                 Ids{order, rule_for(Invalid::Drop, groups.size)});
  return output.finish();
}

}  // namespace

Tensor cumulative(const Tensor& x, Reduce reduce, const CumulativeOptions& options) {
  const Call call("cumulative", "x", x);
  call.check("segments", options.segments);
  call.check("decay", options.decay);
  call.check("initial", options.initial);
  call.check_out(options.out);
  const auto by = options.by ? std::optional(checked_spec(call, *options.by, "by")) : std::nullopt;
  const Spec result = infer::cumulative(x.spec(), reduce,
                                        {.axis = options.axis,
                                         .segments = spec_of(options.segments),
                                         .decay = spec_of(options.decay),
                                         .dtype = options.dtype,
                                         .out = spec_of(options.out),
                                         .initial = spec_of(options.initial),
                                         .by = by});
  if (options.by) return scan_by_key(call, x, reduce, *options.by, options, result);

  const Tensor none;
  const bool in_place = options.out && same_view(x, *options.out);
  const Output output(
      call.backend(), result, options.out, x.shape(),
      {in_place ? &none : &x, options.decay ? &*options.decay : &none,
       options.segments ? &*options.segments : &none, options.initial ? &*options.initial : &none});
  if (x.size() > 0) scan_runs(call.backend(), x, reduce, options, output.target());
  return output.finish();
}

Tensor cumsum(const Tensor& x, const CumulativeOptions& options) {
  const OperatorName name("cumsum");
  return cumulative(x, Reduce::Sum, options);
}

}  // namespace keyfold
