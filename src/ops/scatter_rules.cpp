// Shape and type rules of the scatters and gathers.
#include "keyfold/scatter.h"
#include "ops/rules.h"

namespace keyfold::infer {
namespace {

void check_scatter_types(const Spec& data, const Spec& indices, const Spec& updates,
                         Reduce reduce) {
  const ReductionRule rule = checked_rule(reduce, scatters_take);
  check_dimensions("data", data);
  check_indices("indices", indices);
  check_dimensions("updates", updates);
  if (updates.dtype != data.dtype) {
    fail<TypeError>("updates is ", updates.dtype, "; it must be ", data.dtype, ", as data is");
  }
  if (rule.combine) check_arithmetic("data", data.dtype, !rule.takes_complex);
}

/// The length of the index tuples, or kUnknown. They index data's axes after the first `skipped`.
int64_t tuple_length(const Spec& data, const Spec& indices, int64_t skipped) {
  if (!indices.shape) return kUnknown;
  if (indices.shape->empty()) {
    fail<ValueError>("indices has rank 0; its last axis must hold the index tuples");
  }
  const int64_t length = indices.shape->back();
  const int64_t available = (data.shape ? data.shape->size() : kMaxRank) - skipped;
  if (length > available) {
    fail<ValueError>("indices has the shape ", *indices.shape,
                     "; its last dimension must be at most ", available,
                     ", the number of axes of data that a tuple can index");
  }
  return length;
}

Shape unknown_dimensions(int rank) {
  Shape shape;
  while (shape.size() < rank) shape.push_back(kUnknown);
  return shape;
}

/// Checks indices, of the shape `index_shape`, that replace one coordinate of their position.
/// Returns all that is then known of data's shape.
std::optional<Shape> check_element_indices(const Spec& data,
                                           const std::optional<Shape>& index_shape, int64_t axis) {
  if (!data.shape && !index_shape) return std::nullopt;
  const Shape shape = data.shape ? *data.shape : unknown_dimensions(index_shape->size());
  const int indexed = normalize_axis("axis", axis, "data", shape.size());
  if (!index_shape) return shape;
  bool fits = index_shape->size() == shape.size();
  for (int each = 0; fits && each < shape.size(); ++each) {
    fits = each == indexed || shape[each] == kUnknown || (*index_shape)[each] <= shape[each];
  }
  if (!fits) {
    fail<ValueError>("indices has the shape ", *index_shape, "; it must have the rank of data, ",
                     shape, ", and be no longer on any axis but ", indexed);
  }
  return shape;
}

}  // namespace

Spec scatter_nd(const Spec& data, const Spec& indices, const Spec& updates, Reduce reduce,
                const ScatterNdOptions& options) {
  const OperatorName name("scatter_nd");
  check_scatter_types(data, indices, updates, reduce);
  Spec result = merge_out(data, options.out);
  int64_t length = tuple_length(result, indices, 0);
  if (!indices.shape) return result;

  const Shape positions = indices.shape->slice(0, indices.shape->size() - 1);
  const int block_rank = updates.shape ? std::max(updates.shape->size() - positions.size(), 0) : 0;
  if (updates.shape && length != kUnknown && !result.shape) {
    result.shape = unknown_dimensions(static_cast<int>(length) + block_rank);
  }
  if (updates.shape && length == kUnknown && result.shape) {
    length = std::max(result.shape->size() - block_rank, 0);
  }
  if (!updates.shape) return result;
  const Shape block = result.shape
                          ? result.shape->slice(static_cast<int>(length), result.shape->size())
                          : unknown_dimensions(block_rank);
  const Shape merged = *require_shape("updates", updates, Shape(positions).append(block),
                                      "a block of data for each index tuple");
  if (result.shape) {
    std::copy(merged.begin() + positions.size(), merged.end(), result.shape->begin() + length);
  }
  return result;
}

Spec scatter_elements(const Spec& data, const Spec& indices, const Spec& updates, Reduce reduce,
                      const ScatterElementsOptions& options) {
  const OperatorName name("scatter_elements");
  check_scatter_types(data, indices, updates, reduce);
  const auto index_shape = require_shape("updates", updates, indices.shape, "the shape of indices");
  return {check_element_indices(merge_out(data, options.out), index_shape, options.axis),
          data.dtype};
}

Spec gather_nd(const Spec& data, const Spec& indices, const GatherNdOptions& options) {
  const OperatorName name("gather_nd");
  check_dimensions("data", data);
  check_indices("indices", indices);
  tuple_length(data, indices, 0);
  const int most = std::min(data.shape ? data.shape->size() : kMaxRank,
                            (indices.shape ? indices.shape->size() : kMaxRank) - 1);
  if (options.batch_dims < 0 || options.batch_dims > most) {
    fail<ValueError>("batch_dims is ", options.batch_dims, "; it must lie in [0, ", most, "]");
  }
  const auto batch = static_cast<int>(options.batch_dims);
  const int64_t length = tuple_length(data, indices, batch);
  if (!data.shape || !indices.shape) return {std::nullopt, data.dtype};
  auto shape = merge_shapes(data.shape->slice(0, batch), indices.shape->slice(0, batch));
  if (!shape) {
    fail<ValueError>("indices has the shape ", *indices.shape, "; its first ", batch,
                     " dimensions must be those of data, ", *data.shape);
  }
  if (length == kUnknown) return {std::nullopt, data.dtype};
  shape->append(indices.shape->slice(batch, indices.shape->size() - 1));
  shape->append(data.shape->slice(batch + static_cast<int>(length), data.shape->size()));
  return {shape, data.dtype};
}

Spec gather_elements(const Spec& data, const Spec& indices, const GatherElementsOptions& options) {
  const OperatorName name("gather_elements");
  check_dimensions("data", data);
  check_indices("indices", indices);
  const auto data_shape = check_element_indices(data, indices.shape, options.axis);
  if (indices.shape || !data_shape) return {indices.shape, data.dtype};
  return {unknown_dimensions(data_shape->size()), data.dtype};
}

}  // namespace keyfold::infer
