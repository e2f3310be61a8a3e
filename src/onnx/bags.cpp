// Embedding bags: bag b reduces the table's rows that rows[starts[b]:ends[first_end + b]] names.
#include <algorithm>
#include <limits>

#include "core/arrays/dtypes.h"
#include "keyfold/segment.h"
#include "onnx/kernels.h"
#include "ops/call.h"
#include "ops/segment_ids.h"

namespace keyfold::onnx {
namespace {

enum Input : uint8_t { kCount, kStarts, kEnds, kTable, kRows, kWeights };

bool has_weights(const Attributes& attributes) {
  const bool has = attributes.input_count() > kWeights;
  attributes.require_arity(has ? kWeights + 1 : kWeights, 1);
  return has;
}

int64_t first_end_of(const Attributes& attributes) {
  return attributes.integer("first_end") != 0 ? 1 : 0;
}

bool is_index_vector(const Tensor& tensor) {
  return tensor.rank() == 1 && is_integer(tensor.dtype());
}

/// The bounds of the bags, if there is a bag and they cover all the rows in order.
std::optional<std::vector<int64_t>> offsets_of(const Context& context, int64_t first_end) {
  const Tensor count = context.input(kCount);
  const Tensor starts = context.input(kStarts), ends = context.input(kEnds);
  if (count.size() != 1 || !is_index_vector(starts) || !is_index_vector(ends)) return std::nullopt;
  const int64_t bags = count.to_vector<int64_t>()[0];
  if (bags < 1 || bags > std::min(starts.size(), ends.size() - first_end)) return std::nullopt;
  std::vector<int64_t> offsets = starts.to_vector<int64_t>();
  const std::vector<int64_t> lasts = ends.to_vector<int64_t>();
  offsets.resize(bags);
  offsets.push_back(context.input(kRows).size());
  const bool are_in_order =
      offsets[0] == 0 && std::is_sorted(offsets.begin(), offsets.end()) &&
      std::equal(offsets.begin() + 1, offsets.end(), lasts.begin() + first_end);
  return are_in_order ? std::optional(std::move(offsets)) : std::nullopt;
}

/// Exporters give bags without weights a vector of ones.
bool are_ones(const Tensor& weights) {
  if (weights.dtype() != DType::Float32) {
    const std::vector<double> values = weights.to_vector<double>();
    return std::count(values.begin(), values.end(), 1.0) == weights.size();
  }
  const auto* first = weights.data_as<float>();
  return std::count(first, first + weights.size(), 1.0F) == weights.size();
}

bool fits(const Context& context, Reduce reduce, bool is_weighted, int64_t first_end) {
  const Tensor table = context.input(kTable), rows = context.input(kRows);
  if (table.rank() != 2 || !is_index_vector(rows) || !offsets_of(context, first_end)) return false;
  if (is_weighted && context.input(kWeights).shape() != rows.shape()) return false;
  if (is_weighted && reduce == Reduce::Max && !are_ones(context.input(kWeights))) return false;
  const Call call("Bags", "table", table);
  return !call.backend().may_be_out_of_range(
      flat_ids("rows", rows, rule_for(Invalid::Raise, table.shape()[0])));
}

}  // namespace

Kernel bags_kernel(const Attributes& attributes) {
  const bool is_weighted = has_weights(attributes);
  const int64_t first_end = first_end_of(attributes);
  const Reduce reduce = parse_reduce(attributes.bytes("reduction"));
  const double fill =
      attributes.integer("empty_is_lowest") != 0 ? -std::numeric_limits<double>::infinity() : 0;
  return [=](const Context& context) {
    const auto offsets = offsets_of(context, first_end);
    if (!offsets) fail<ValueError>("the bags do not cover the rows in order");
    const Tensor table = context.input(kTable);
    const Plan plan = Plan::from_offsets(Tensor::borrow(*offsets));
    SegmentOptions options{.rows = context.input(kRows), .fill = fill};
    if (is_weighted && !are_ones(context.input(kWeights)))
      options.weights = context.input(kWeights);
    const Shape row = table.shape().slice(std::min(table.rank(), 1), table.rank());
    options.out = context.output(0, {Shape{plan.num_segments()}.append(row), table.dtype()});
    segment_reduce(table, plan, {}, reduce, options);
  };
}

Kernel bags_fit_kernel(const Attributes& attributes) {
  const bool is_weighted = has_weights(attributes);
  const int64_t first_end = first_end_of(attributes);
  const Reduce reduce = parse_reduce(attributes.bytes("reduction"));
  return [=](const Context& context) {
    context.answer(fits(context, reduce, is_weighted, first_end));
  };
}

}  // namespace keyfold::onnx
