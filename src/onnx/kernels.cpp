#include "onnx/kernels.h"

#include "core/arrays/dtypes.h"
#include "keyfold/cumulative.h"
#include "keyfold/scatter.h"
#include "ops/gather.h"
#include "ops/scan/scan.h"
#include "ops/scatter_mean.h"

namespace keyfold::onnx {
namespace {

/// `indices` repeated to `shape`, as Expand would, but without a copy.
Tensor expanded(const Tensor& indices, const Shape& shape) {
  const int added = shape.size() - indices.rank();
  bool fits = added >= 0;
  Strides strides;
  for (int axis = 0; fits && axis < shape.size(); ++axis) {
    const bool repeats = axis < added || indices.shape()[axis - added] == 1;
    fits = repeats || indices.shape()[axis - added] == shape[axis];
    strides.push_back(repeats ? 0 : indices.strides()[axis - added]);
  }
  if (!fits) {
    fail<ValueError>("indices has shape ", indices.shape(), ", which does not expand to ", shape,
                     ", the shape of updates");
  }
  return indices.view(shape, strides);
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

template <class T>
std::vector<T> per_sequence(const Attributes& attributes, const char* name, int count) {
  if (count == 0) return {};  // ONNX Runtime cannot read an empty list.
  const std::vector<int64_t> values = attributes.integers(name);
  return {values.begin(), values.end()};
}

}  // namespace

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
  return scatter_kernel(
      attributes, [=](const Tensor& data, const Tensor& indices, const Tensor& updates,
                      Reduce reduce, const std::optional<Tensor>& out) {
        const Tensor ids = expand ? expanded(indices, updates.shape()) : indices;
        return scatter_elements(data, ids, updates, reduce, {.axis = axis, .out = out});
      });
}

Kernel gather_nd_kernel(const Attributes& attributes) {
  attributes.require_arity(2, 1);
  const GatherNdOptions options{.batch_dims = attributes.integer("batch_dims")};
  return [=](const Context& context) {
    const Tensor data = context.input(0), indices = context.input(1);
    const Spec result = infer::gather_nd(data.spec(), indices.spec(), options);
    gather_nd_into(data, indices, options, context.output(0, result));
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

Kernel scan_kernel(const Attributes& attributes) {
  const Program body = Program::deserialize(attributes.bytes("program"));
  const ScanOptions options{
      per_sequence<int64_t>(attributes, "scan_input_axes", body.num_inputs()),
      per_sequence<bool>(attributes, "scan_input_directions", body.num_inputs()),
      per_sequence<int64_t>(attributes, "scan_output_axes", body.num_outputs()),
      per_sequence<bool>(attributes, "scan_output_directions", body.num_outputs())};
  attributes.require_arity(body.num_states() + body.num_inputs() + body.num_captures(),
                           body.num_states() + body.num_outputs());
  return [=](const Context& context) {
    size_t next = 0;
    const auto read = [&](int count) {
      std::vector<Tensor> tensors(count);
      for (Tensor& tensor : tensors) tensor = context.input(next++);
      return tensors;
    };
    // Braces evaluate the arguments in order.
    const FusedScan scan{body, read(body.num_states()), read(body.num_inputs()), options,
                         read(body.num_captures())};
    next = 0;
    const auto allocate = [&](const std::vector<Spec>& specs) {
      std::vector<Tensor> tensors;
      tensors.reserve(specs.size());
      for (const Spec& spec : specs) tensors.push_back(context.output(next++, spec));
      return tensors;
    };
    scan.run_into({allocate(scan.specs().states), allocate(scan.specs().outputs)});
  };
}

}  // namespace keyfold::onnx
