// A body's folds. Each block of a fold is an elementwise scan, whose state is its total.
#include "cuda/scan/folds.h"

#include "core/arrays/layout.h"
#include "core/reductions/combine.h"
#include "cuda/kernels.h"
#include "cuda/scan/source.h"

namespace keyfold::cuda {
namespace {

using Tensors = std::vector<Tensor>;

/// The plain loop along axis 0.
void loop(const Queue& queue, Op combine, const Tensors& operands, const Tensor& to) {
  const Tensor& first = operands[0];
  if (combine == Op::Add) {
    fill(queue, to, {});
  } else {
    copy(queue, slice_at(first, 0), to);
  }
  Scan scan = {.steps = first.shape()[0], .states = {to}, .inputs = operands};
  if (scan.steps == 0) return;
  const auto append = [&](Role role, int index, Op op = Op::Cast, std::vector<int> of = {}) {
    scan.nodes.push_back({{role, to.dtype(), index, op, std::move(of)}, to.shape()});
    return static_cast<int>(scan.nodes.size()) - 1;
  };
  const int total = append(Role::State, 0);
  int term = append(Role::Input, 0);
  if (operands.size() == 2) {
    const int factor = append(Role::Input, 1);
    term = append(Role::Computed, 0, Op::Multiply, {term, factor});
  }
  scan.new_states = {{append(Role::Computed, 0, combine, {total, term}), to}};
  run_elementwise(queue, scan);
}

void fold_first_axis(const Queue& queue, Op combine, const Tensors& operands, const Tensor& to) {
  const int64_t length = operands[0].shape()[0];
  if (length <= kBlock) return loop(queue, combine, operands, to);
  const int64_t full = length / kBlock;
  const Tensor totals =
      queue.temporary(Shape{ceil_div(length, kBlock)}.append(to.shape()), to.dtype());
  Tensors blocks;
  Tensors rest;
  for (const Tensor& operand : operands) {
    const Strides& strides = operand.strides();
    blocks.push_back(operand.view(
        Shape{kBlock, full}.append(to.shape()),
        Strides{strides[0], kBlock * strides[0]}.append(strides.slice(1, strides.size())), 0));
    if (length % kBlock != 0) rest.push_back(narrow(operand, 0, full * kBlock, length % kBlock));
  }
  loop(queue, combine, blocks, narrow(totals, 0, 0, full));
  if (!rest.empty()) loop(queue, combine, rest, slice_at(totals, full));
  fold_first_axis(queue, combine, {totals}, to);
}

}  // namespace

void fold_axis(const Queue& queue, Op op, Tensors operands, int axis, const Tensor& to) {
  if (to.size() == 0) return;
  for (Tensor& operand : operands) operand = with_axis_first(operand, axis);
  const Op combine = op == Op::Min ? Op::Minimum : op == Op::Max ? Op::Maximum : Op::Add;
  fold_first_axis(queue, combine, operands, to);
}

}  // namespace keyfold::cuda
