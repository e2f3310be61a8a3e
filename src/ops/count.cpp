// Histograms: their rules, and their lowering to a count or a fold.
#include "keyfold/count.h"

#include "core/arrays/layout.h"
#include "ops/addressing.h"
#include "ops/call.h"
#include "ops/rules.h"
#include "ops/segment_ids.h"

namespace keyfold {
namespace infer {

Spec int_bincount(const Spec& x, int64_t low, int64_t high, std::optional<DType> dtype,
                  const IntBincountOptions& /*options*/) {
  const OperatorName name("int_bincount");
  check_indices("x", x);
  if (dtype && *dtype != DType::Int32 && *dtype != DType::Int64) {
    fail<TypeError>("dtype is ", *dtype, "; counts are int32 or int64");
  }
  if (high < low) fail<ValueError>("high is ", high, "; it must be at least low, which is ", low);
  int64_t bins = 0;
  if (__builtin_sub_overflow(high, low, &bins)) {
    fail<MemoryError>("the range from low, ", low, ", to high, ", high,
                      ", is too large to address; narrow it");
  }
  return {Shape{bins}, dtype.value_or(x.dtype == DType::Int32 ? DType::Int32 : DType::Int64)};
}

Spec bincount(const Spec& x, const std::optional<Spec>& weights, int64_t minlength,
              const BincountOptions& options) {
  const OperatorName name("bincount");
  check_indices("x", {x.shape, x.dtype == DType::Bool ? DType::UInt8 : x.dtype});
  if (minlength < 0) fail<ValueError>("minlength is ", minlength, "; it must be 0 or more");
  Spec result = {x.shape, DType::Int64};
  if (!options.axis) {
    if (x.shape && x.shape->size() != 1) {
      fail<ValueError>("x has the shape ", *x.shape, "; pass a vector, or an axis to count along");
    }
    if (!x.shape) result.shape = Shape{kUnknown};
  }
  if (weights) {
    check_arithmetic("weights", weights->dtype, true);
    result = {require_shape("weights", *weights, result.shape, "the shape of x"),
              is_float(weights->dtype) ? weights->dtype : DType::Float64};
  }
  if (result.shape) {
    Shape& shape = *result.shape;
    const bool empty = std::find(shape.begin(), shape.end(), 0) != shape.end();
    shape[normalize_axis("axis", options.axis.value_or(0), "x", shape.size())] =
        empty ? minlength : kUnknown;
  }
  return merge_out(result, options.out);
}

}  // namespace infer

namespace {

constexpr int64_t kSampleSize = 4096;
constexpr int64_t kLeastSampleStep = 64;

/// A lower bound on the number of bins, from evenly spaced elements.
int64_t sampled_bins(const Backend& backend, const Tensor& ids) {
  const Tensor sample = ids.view({kSampleSize}, {ids.size() / kSampleSize * ids.strides()[0]});
  return backend.largest_key({sample, rule_for(Invalid::Drop, highest<int64_t>())}) + 1;
}

Tensor count_bins(const Backend& backend, const Tensor& x, const std::optional<Tensor>& weights,
                  Spec result, int axis, int64_t bins, const std::optional<Tensor>& out) {
  (*result.shape)[axis] = bins;
  merge_out(result, spec_of(out));
  element_count(*result.shape);
  // A broadcast x would move as rows, which only a fold can do.
  const Tensor counted = weights || x.rank() == 1 ? x : x.contiguous();
  const Addressing addressing = address_elements(*result.shape, counted, axis, {}, "x");
  if (!weights) {
    Tensor counts = backend.allocate(*result.shape, result.dtype);
    backend.count(addressing.keys(), arrange(counts, {counts.size()}));
    if (!out) return counts;
    backend.copy(counts, *out);
    return *out;
  }
  const Output output(backend, result, out, addressing.data_shape(), {&x, &*weights});
  backend.fold({.accumulator = accumulator_for(result.dtype, result.dtype, Combine::Sum),
                .values = arrange(*weights, addressing.update_shape()),
                .out = output.target(),
                .out_is_new = output.is_new()},
               addressing.keys());
  return output.finish();
}

}  // namespace

Tensor int_bincount(const Tensor& x, int64_t low, int64_t high, std::optional<DType> dtype,
                    const IntBincountOptions& options) {
  const Call call("int_bincount", "x", x);
  const Spec result = infer::int_bincount(x.spec(), low, high, dtype, options);
  const bool may_overflow = result.dtype == DType::Int32 && x.size() > highest<int32_t>();
  const Tensor counts =
      call.backend().allocate(*result.shape, may_overflow ? DType::Int64 : result.dtype);
  IdRule rule = rule_for(options.invalid, high - low);
  rule.low = low;
  call.backend().count(flat_ids("x", x, rule), counts);
  if (may_overflow) {
    const int64_t largest = call.backend().largest_key({counts, {.limit = highest<int64_t>()}});
    if (largest > highest<int32_t>()) {
      fail<ValueError>("a count is ", largest, ", which int32 cannot hold; pass dtype=\"int64\"");
    }
  }
  return counts.to(result.dtype);
}

Tensor bincount(const Tensor& x, const std::optional<Tensor>& weights, int64_t minlength,
                const BincountOptions& options) {
  const Call call("bincount", "x", x);
  const Backend& backend = call.backend();
  call.check("weights", weights);
  call.check_out(options.out);
  const Spec result =
      infer::bincount(x.spec(), spec_of(weights), minlength, {options.axis, spec_of(options.out)});
  const int axis = normalize_axis("axis", options.axis.value_or(0), "x", x.rank());
  const Tensor values = x.dtype() == DType::Bool ? x.to(DType::UInt8) : x;
  const Ids ids = flat_ids("x", values, {.limit = highest<int64_t>()});

  // Finding the largest value costs as much as counting, so a likely size is tried first. An
  // element beyond it ends that try, usually early.
  if (!options.out && x.rank() == 1 && x.size() >= kSampleSize * kLeastSampleStep) {
    const int64_t guess = std::max(minlength, sampled_bins(backend, ids.values));
    try {
      return count_bins(backend, ids.values, weights, result, axis, guess, std::nullopt);
    } catch (const IndexError&) {  // NOLINT(bugprone-empty-catch)
    }
  }
  const int64_t bins = std::max(minlength, backend.largest_key(ids) + 1);
  return count_bins(backend, values, weights, result, axis, bins, options.out);
}

}  // namespace keyfold
