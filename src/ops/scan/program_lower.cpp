// From a program's nodes to the fewer forms that back ends run.
#include "ops/scan/program_lower.h"

#include <map>

#include "core/arrays/layout.h"

namespace keyfold {
namespace {

/// Narrow types compute in a wider one and round after each operation, which gives their bits.
DType computing_type(Op op, DType dtype) {
  if (op == Op::Where || (dtype == DType::Bool && is_bitwise(op))) return dtype;
  if (dtype == DType::UInt32) return DType::Int64;
  if (itemsize(dtype) >= 4) return dtype;
  return is_float(dtype) ? DType::Float32 : DType::Int32;
}

Tensor extreme_of_nothing(Op op, DType dtype) {
  if (dtype == DType::Bool) return Tensor::of<int64_t>({op == Op::Min ? 1 : 0}, Shape{}).to(dtype);
  const double bound = op == Op::Min ? highest<double>() : lowest<double>();
  return Tensor::of<double>({bound}, Shape{}).to(dtype);  // Integers saturate.
}

/// Appends nodes to a step, leaving out those that would change nothing.
class Nodes {
 public:
  explicit Nodes(std::vector<StepNode>& nodes) : nodes_(nodes) {}

  Shape shape(int id) const { return nodes_[id].shape; }
  DType dtype(int id) const { return nodes_[id].dtype; }

  int source(Role role, std::vector<Tensor>& list, const Tensor& tensor, const Shape& shape) {
    list.push_back(tensor);
    return append({role, tensor.dtype(), static_cast<int>(list.size()) - 1}, shape);
  }

  int compute(Op op, DType dtype, const Shape& shape, std::vector<int> operands,
              std::vector<int64_t> attributes = {}) {
    return append({Role::Computed, dtype, 0, op, std::move(operands), std::move(attributes)},
                  shape);
  }

  int cast(int id, DType to) {
    if (dtype(id) == to) return id;
    const auto [place, is_new] = casts_.try_emplace({id, to});
    if (is_new) place->second = compute(Op::Cast, to, shape(id), {id});
    return place->second;
  }

  /// A Reshape or a Broadcast.
  int view(Op op, int id, const Shape& to) {
    return shape(id) == to ? id : compute(op, dtype(id), to, {id});
  }

  int transpose(int id, const Shape& axes) {
    if (std::is_sorted(axes.begin(), axes.end())) return id;
    Shape to;
    for (const int64_t axis : axes) to.push_back(nodes_[id].shape[axis]);
    return compute(Op::Transpose, dtype(id), to, {id}, {axes.begin(), axes.end()});
  }

 private:
  int append(Node node, const Shape& shape) {
    if (shape.size() == kMaxRank) {
      fail<ValueError>("the body has a value of rank ", kMaxRank, "; a fused body's limit is ",
                       kMaxRank - 1);
    }
    nodes_.push_back({std::move(node), shape});
    return static_cast<int>(nodes_.size()) - 1;
  }

  std::vector<StepNode>& nodes_;
  std::map<std::pair<int, DType>, int> casts_;
};

/// Removes the nodes that lead to no result.
void prune(Scan& scan) {
  std::vector<bool> needed(scan.nodes.size());
  const std::array lists = {&scan.new_states, &scan.outputs};
  for (const auto* list : lists) {
    for (const StepResult& result : *list) needed[result.node] = true;
  }
  mark_ancestors(scan.nodes, needed);
  std::vector<int> moved(needed.size());
  int count = 0;
  for (int id = 0; id < std::ssize(needed); ++id) {
    if (!needed[id]) continue;
    for (int& operand : scan.nodes[id].operands) operand = moved[operand];
    if (id != count) scan.nodes[count] = std::move(scan.nodes[id]);
    moved[id] = count++;
  }
  scan.nodes.resize(count);
  for (auto* list : lists) {
    for (StepResult& result : *list) result.node = moved[result.node];
  }
}

class Lowering {
 public:
  Lowering(const ProgramData& program, const ScanArrays& arrays)
      : program_(program), arrays_(arrays) {}

  Scan run(const std::vector<Spec>& values) && {
    scan_.steps = arrays_.inputs[0].shape()[0];
    scan_.nodes.reserve(2 * values.size());
    for (size_t id = 0; id < values.size(); ++id) {
      const Node& node = program_.nodes[id];
      const Shape& shape = values[id].shape.value();
      lowered_.push_back(node.role == Role::Computed ? computed(node, shape) : source(node, shape));
    }
    for (size_t index = 0; index < program_.states.size(); ++index) {
      if (passes_through(program_, index)) continue;
      scan_.new_states.push_back(
          {lowered_[program_.new_states[index]], arrays_.results.states[index]});
    }
    for (size_t index = 0; index < program_.emitted.size(); ++index) {
      scan_.outputs.push_back({lowered_[program_.emitted[index]], arrays_.results.outputs[index]});
    }
    prune(scan_);
    return std::move(scan_);
  }

 private:
  int source(const Node& node, const Shape& shape) {
    const int index = node.index;
    switch (node.role) {
      case Role::Input: return nodes_.source(node.role, scan_.inputs, arrays_.inputs[index], shape);
      case Role::Capture: return capture(arrays_.captures[index]);
      case Role::Constant: return constant(program_.constants[index]);
      default:
        if (passes_through(program_, index)) return capture(arrays_.states[index]);
        return nodes_.source(node.role, scan_.states, arrays_.states[index], shape);
    }
  }

  int capture(const Tensor& tensor) {
    return nodes_.source(Role::Capture, scan_.captures, tensor, tensor.shape());
  }

  int constant(const Tensor& tensor) {
    return nodes_.source(Role::Constant, scan_.constants, tensor, tensor.shape());
  }

  int computed(const Node& node, const Shape& shape) {
    std::vector<int> operands = node.operands;
    for (int& operand : operands) operand = lowered_[operand];
    if (node.op == Op::Cast) return nodes_.cast(operands[0], node.dtype);
    if (node.op >= Op::Reshape) return rearrange(node, operands, shape);
    for (int& operand : operands) {
      operand = nodes_.cast(operand, computing_type(node.op, nodes_.dtype(operand)));
    }
    int result = 0;
    if (is_elementwise(node.op)) {
      result = elementwise(node.op, operands, shape);
    } else {
      result = node.op == Op::MatMul ? matmul(operands[0], operands[1]) : reduce(node, operands[0]);
    }
    return nodes_.cast(nodes_.view(Op::Reshape, result, shape), node.dtype);
  }

  /// Whether a node is a constant that holds only that number, perhaps cast.
  bool is_number(int id, double number) const {
    while (scan_.nodes[id].role == Role::Computed && scan_.nodes[id].op == Op::Cast &&
           scan_.nodes[id].dtype != DType::Bool) {
      id = scan_.nodes[id].operands[0];
    }
    const StepNode& node = scan_.nodes[id];
    if (node.role != Role::Constant || element_count(node.shape) != 1) return false;
    return scan_.constants[node.index].to_vector<double>()[0] == number;
  }

  int elementwise(Op op, std::vector<int> operands, const Shape& shape) {
    if (op == Op::Power && is_number(operands[1], 1)) {
      return nodes_.view(Op::Broadcast, operands[0], shape);
    }
    if (op == Op::Power && is_number(operands[1], 2)) {
      op = Op::Multiply;
      operands[1] = operands[0];
    }
    if (op == Op::Greater || op == Op::GreaterEqual) {
      op = op == Op::Greater ? Op::Less : Op::LessEqual;
      std::swap(operands[0], operands[1]);
    }
    const DType dtype = is_comparison(op) ? DType::Bool : nodes_.dtype(operands.back());
    for (int& operand : operands) operand = nodes_.view(Op::Broadcast, operand, shape);
    return nodes_.compute(op, dtype, shape, std::move(operands));
  }

  /// Makes one axis of all in `axes`, where the first of them was.
  int merge_axes(int id, const Shape& axes, int64_t first) {
    const Shape shape = nodes_.shape(id);
    Shape order;
    Shape merged;
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (contains(axes, axis)) continue;
      order.push_back(axis);
      merged.push_back(shape[axis]);
    }
    int64_t length = 1;
    for (const int64_t axis : axes) length *= shape[axis];
    order = order.slice(0, first).append(axes).append(order.slice(first, order.size()));
    merged = with_axis(merged, static_cast<int>(first), length);
    return nodes_.view(Op::Reshape, nodes_.transpose(id, order), merged);
  }

  int reduce(const Node& node, int operand) {
    const Shape axes = reduced_axes(node.op, node.attributes, nodes_.shape(operand).size());
    const int64_t axis = axes.empty() ? 0 : axes[0];
    operand = merge_axes(operand, axes, axis);
    const int64_t length = nodes_.shape(operand)[axis];
    const Shape shape = without_axis(nodes_.shape(operand), axis);
    const DType dtype = nodes_.dtype(operand);
    if (length == 0 && (node.op == Op::Min || node.op == Op::Max)) {
      return nodes_.view(Op::Broadcast, constant(extreme_of_nothing(node.op, node.dtype)), shape);
    }
    const Op op = node.op == Op::Mean ? Op::Sum : node.op;
    // A sum multiplies as it goes, which saves storing the products.
    const StepNode& terms = scan_.nodes[operand];
    const bool of_products = op == Op::Sum && terms.op == Op::Multiply;
    const int result = nodes_.compute(op, dtype, shape,
                                      of_products ? terms.operands : std::vector{operand}, {axis});
    if (node.op != Op::Mean) return result;
    const int count = constant(Tensor::of<int64_t>({length}, Shape{}).to(dtype));
    return elementwise(Op::Divide, {result, count}, shape);
  }

  /// The sum over k of a[..., n, k, 1] * b[..., 1, k, m].
  int matmul(int a, int b) {
    Shape left = nodes_.shape(a);
    Shape right = nodes_.shape(b);
    if (right.size() > 1) {
      if (left.size() > 1) {
        const int batch = right.size() - 2;
        right = right.slice(0, batch).append(Shape{1, right[batch], right.back()});
      }
      left.push_back(1);
    }
    const Shape both =
        result_shape(Op::Multiply, std::array<PartialShape, 2>{left, right}, {}).value();
    const int axis = both.size() - std::min(right.size(), 2);
    a = nodes_.view(Op::Broadcast, nodes_.view(Op::Reshape, a, left), both);
    b = nodes_.view(Op::Broadcast, nodes_.view(Op::Reshape, b, right), both);
    return nodes_.compute(Op::MatMul, nodes_.dtype(a), without_axis(both, axis), {a, b}, {axis});
  }

  int rearrange(const Node& node, const std::vector<int>& operands, const Shape& shape) {
    const int first = operands[0];
    if (node.op == Op::Broadcast) return nodes_.view(Op::Broadcast, first, shape);
    if (node.op == Op::Transpose) {
      return nodes_.transpose(first, permutation(node.attributes, shape.size()));
    }
    if (node.op != Op::Slice && node.op != Op::Concatenate) {
      return nodes_.view(Op::Reshape, first, shape);
    }
    const int64_t axis = distinct_axes(node.op, {node.attributes.data(), 1}, shape.size())[0];
    if (node.op == Op::Concatenate) {
      return nodes_.compute(node.op, node.dtype, shape, operands, {axis});
    }
    const Selection chosen = select(node.attributes, nodes_.shape(first)[axis]);
    return nodes_.compute(node.op, node.dtype, shape, operands, {axis, chosen.first, chosen.step});
  }

  const ProgramData& program_;
  const ScanArrays& arrays_;
  Scan scan_;
  Nodes nodes_{scan_.nodes};
  std::vector<int> lowered_;  ///< The step's node for each of the program's.
};

}  // namespace

Scan lower(const ProgramData& program, const std::vector<Spec>& values, const ScanArrays& arrays) {
  return Lowering(program, arrays).run(values);
}

}  // namespace keyfold
