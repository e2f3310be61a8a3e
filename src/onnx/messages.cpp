// A gather, an optional Mul and a scatter-add as one node, which stores no row for each edge.
#include <array>

#include "core/scan/program.h"
#include "keyfold/scan.h"
#include "onnx/kernels.h"
#include "ops/primitives.h"

namespace keyfold::onnx {
namespace {

/// weights * x[rows], as the node's last inputs give them.
struct Messages {
  Tensor x;
  Tensor tuples;  ///< The rows as GatherND's indices.
  std::optional<Tensor> weights;

  Shape gathered_shape() const { return *infer::gather_nd(x.spec(), tuples.spec()).shape; }

  Shape shape() const {
    if (!weights) return gathered_shape();
    const std::array<PartialShape, 2> factors = {gathered_shape(), weights->shape()};
    return *result_shape(Op::Multiply, factors, {});
  }

  Tensor materialized() const {
    Tensor gathered = gather_nd(x, tuples);
    if (!weights) return gathered;
    ProgramBuilder builder;
    const auto product =
        builder.apply(Op::Multiply, {builder.input(x.dtype()), builder.capture(x.dtype())});
    const Tensor one_step = gathered.reshape(Shape{1}.append(gathered.shape()));
    const Program multiply = builder.finish({}, {product});
    return scan(multiply, {}, {one_step}, {}, {*weights}).outputs[0].reshape(shape());
  }
};

/// Returns what reads the messages, whose first input is `first`.
auto messages_reader(const Attributes& attributes, size_t first) {
  const bool is_weighted = attributes.input_count() > first + 2;
  attributes.require_arity(first + (is_weighted ? 3 : 2), 1);
  const bool rows_are_tuples = attributes.integer("rows_are_tuples") != 0;
  return [=](const Context& context) {
    const Tensor rows = context.input(first + 1);
    return Messages{context.input(first),
                    rows_are_tuples ? rows : rows.reshape(Shape(rows.shape()).append(Shape{1})),
                    is_weighted ? std::optional(context.input(first + 2)) : std::nullopt};
  };
}

bool is_column(const Tensor& tensor, int64_t length, int rank) {
  return tensor.rank() == rank && tensor.shape()[0] == length && tensor.size() == length;
}

/// False unless each edge carries one whole row to one whole row.
bool try_fused(const Tensor& data, const Tensor& ids, bool ids_are_tuples, const Messages& messages,
               const Tensor& out) {
  const Tensor& x = messages.x;
  const int rank = x.rank();
  const int64_t edges = ids.size();
  if (rank == 0 || data.rank() != rank || data.dtype() != x.dtype() ||
      data.shape().slice(1, rank) != x.shape().slice(1, rank) ||
      !is_column(ids, edges, ids_are_tuples ? 2 : rank) || !is_column(messages.tuples, edges, 2)) {
    return false;
  }
  if (const auto& weights = messages.weights;
      weights && (weights->rank() != rank || weights->shape()[0] != edges ||
                  messages.shape() != messages.gathered_shape())) {
    return false;
  }
  try {
    segment_sum_onto(
        data, x, ids.reshape({edges}),
        {.rows = messages.tuples.reshape({edges}), .weights = messages.weights, .out = out});
  } catch (const IndexError&) {
    return false;  // The index may be negative, and count from the end.
  }
  return true;
}

}  // namespace

Kernel scatter_messages_kernel(const Attributes& attributes) {
  const auto read = messages_reader(attributes, 2);
  const bool ids_are_tuples = attributes.integer("ids_are_tuples") != 0;
  return [=](const Context& context) {
    const Tensor data = context.input(0), ids = context.input(1);
    const Tensor out = context.output(0, data.spec());
    const Messages messages = read(context);
    if (try_fused(data, ids, ids_are_tuples, messages, out)) return;
    if (ids_are_tuples) {
      scatter_nd(data, ids, messages.materialized(), Reduce::Sum, {.out = out});
    } else {
      scatter_expanded(data, ids, messages.materialized(), Reduce::Sum, {.out = out});
    }
  };
}

Kernel messages_shape_kernel(const Attributes& attributes) {
  return [read = messages_reader(attributes, 0)](const Context& context) {
    const Shape shape = read(context).shape();
    const Tensor out = context.output(0, {Shape{shape.size()}, DType::Int64});
    std::copy(shape.begin(), shape.end(), out.data_as<int64_t>());
  };
}

}  // namespace keyfold::onnx
