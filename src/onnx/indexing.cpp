// The scatters, the gathers and CumSum.
#include "core/arrays/dtypes.h"
#include "core/arrays/layout.h"
#include "keyfold/cumulative.h"
#include "keyfold/scatter.h"
#include "onnx/kernels.h"
#include "ops/gather.h"
#include "ops/scatter_mean.h"

namespace keyfold::onnx {
namespace {

/// `indices` repeated to `shape`, as Expand would, but without a copy.
Tensor expanded(const Tensor& indices, const Shape& shape) {
  const int added = shape.size() - indices.rank();
  bool fits = added >= 0;
  for (int axis = 0; fits && axis < indices.rank(); ++axis) {
    fits = indices.shape()[axis] == 1 || indices.shape()[axis] == shape[added + axis];
  }
  if (!fits) {
    fail<ValueError>("indices has shape ", indices.shape(), ", which does not expand to ", shape,
                     ", the shape of updates");
  }
  return broadcast(indices, shape);
}

/// `scatter` takes data, indices, updates, a Reduce and an optional `out`.
template <class Scatter>
Kernel scatter_kernel(const Attributes& attributes, Scatter scatter) {
  attributes.require_arity(3, 1);
  const Reduce reduce = parse_reduce(attributes.bytes("reduction"));
  return [=](const Context& context) {
    const Tensor data = context.input(0), indices = context.input(1), updates = context.input(2);
    const Tensor out = context.output(0, data.spec());
    if (reduce != Reduce::Mean) return void(scatter(data, indices, updates, reduce, out));
    const auto add = [&](const Tensor& start, const Tensor& terms) {
      return scatter(start, indices, terms, Reduce::Sum, std::nullopt);
    };
    scatter_mean(data, updates, add, out);
  };
}

/// ONNX Runtime shares the tuples out evenly among the data's batches, whatever their own shape.
Tensor in_batches_of(const Tensor& data, const Tensor& indices, int batch_dims) {
  Shape batches = data.shape().slice(0, batch_dims);
  const int64_t count = element_count(batches);
  const int64_t tuples = element_count(indices.shape().slice(0, indices.rank() - 1));
  if (count == 0 || tuples % count != 0) return indices;
  return indices.reshape(batches.append(Shape{tuples / count, indices.shape().back()}));
}

}  // namespace

Tensor scatter_expanded(const Tensor& data, const Tensor& indices, const Tensor& updates,
                        Reduce reduce, const ScatterElementsOptions& options) {
  return scatter_elements(data, expanded(indices, updates.shape()), updates, reduce, options);
}

Kernel scatter_nd_kernel(const Attributes& attributes) {
  return scatter_kernel(attributes,
                        [](const Tensor& data, const Tensor& indices, const Tensor& updates,
                           Reduce reduce, const std::optional<Tensor>& out) {
                          return scatter_nd(data, indices, updates, reduce, {.out = out});
                        });
}

Kernel scatter_elements_kernel(const Attributes& attributes) {
  const int64_t axis = attributes.integer("axis");
  const bool expand = attributes.integer("broadcast_indices") != 0;
  return scatter_kernel(attributes,
                        [=](const Tensor& data, const Tensor& indices, const Tensor& updates,
                            Reduce reduce, const std::optional<Tensor>& out) {
                          const ScatterElementsOptions options{.axis = axis, .out = out};
                          return expand ? scatter_expanded(data, indices, updates, reduce, options)
                                        : scatter_elements(data, indices, updates, reduce, options);
                        });
}

Kernel gather_nd_kernel(const Attributes& attributes) {
  attributes.require_arity(2, 1);
  const GatherNdOptions options{.batch_dims = attributes.integer("batch_dims")};
  return [=](const Context& context) {
    const Tensor data = context.input(0), indices = context.input(1);
    const int batch_dims = static_cast<int>(options.batch_dims);
    const bool agree = batch_dims < 1 || batch_dims >= std::min(data.rank(), indices.rank()) ||
                       data.shape().slice(0, batch_dims) == indices.shape().slice(0, batch_dims);
    const Tensor tuples = agree ? indices : in_batches_of(data, indices, batch_dims);
    const Shape shape = *infer::gather_nd(data.spec(), tuples.spec(), options).shape;
    Shape named = indices.shape().slice(0, indices.rank() - 1);
    const Tensor out = context.output(
        0, {named.append(shape.slice(tuples.rank() - 1, shape.size())), data.dtype()});
    gather_nd_into(data, tuples, options, agree ? out : out.reshape(shape));
  };
}

Kernel gather_elements_kernel(const Attributes& attributes) {
  attributes.require_arity(2, 1);
  const GatherElementsOptions options{.axis = attributes.integer("axis")};
  return [=](const Context& context) {
    const Tensor data = context.input(0), indices = context.input(1);
    const Spec result = infer::gather_elements(data.spec(), indices.spec(), options);
    const Tensor out = context.output(0, result);
    gather_elements_into(data, indices, options, out);
  };
}

Kernel cumsum_kernel(const Attributes& attributes) {
  attributes.require_arity(2, 1);
  const bool exclusive = attributes.integer("exclusive") != 0;
  const bool reverse = attributes.integer("reverse") != 0;
  return [=](const Context& context) {
    const Tensor x = context.input(0), axis = context.input(1);
    if (axis.size() != 1 || !is_integer(axis.dtype())) {
      fail<ValueError>("axis is ", axis.dtype(), " of shape ", axis.shape(), "; pass one integer");
    }
    cumsum(x, {.axis = *axis.to(DType::Int64).data_as<int64_t>(),
               .exclusive = exclusive,
               .reverse = reverse,
               .out = context.output(0, x.spec())});
  };
}

}  // namespace keyfold::onnx
