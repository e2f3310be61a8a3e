#include "core/scan/scan.h"

#include "core/arrays/layout.h"

namespace keyfold {
namespace {

std::optional<Strides> reshaped_strides(const StepNode& view, const StepLayout& operand) {
  const int end = operand.shape.size();
  // No element is read, so any address serves.
  const auto reshaped =
      view_as(Tensor::borrow(static_cast<const void*>(&operand), operand.shape.slice(1, end),
                             view.dtype, {operand.strides.slice(1, end)}),
              view.shape);
  if (!reshaped) return std::nullopt;
  return Strides{operand.strides[0]}.append(reshaped->strides());
}

}  // namespace

StepLayout stepped_layout(const Tensor& tensor) { return {0, tensor.shape(), tensor.strides()}; }

StepLayout fixed_layout(const Tensor& tensor, int64_t steps) {
  return {0, Shape{steps}.append(tensor.shape()), Strides{0}.append(tensor.strides())};
}

std::optional<StepLayout> view_layout(const StepNode& view, const StepLayout& operand) {
  StepLayout result = {
      operand.offset, Shape{operand.shape[0]}.append(view.shape), {operand.strides[0]}};
  if (view.op == Op::Reshape) {
    const auto strides = reshaped_strides(view, operand);
    if (!strides) return std::nullopt;
    result.strides = *strides;
  } else if (view.op == Op::Transpose) {
    for (const int64_t axis : view.attributes) result.strides.push_back(operand.strides[1 + axis]);
  } else if (view.op == Op::Slice) {
    result.strides = operand.strides;
    int64_t& stride = result.strides[1 + view.attributes[0]];
    result.offset += view.attributes[1] * stride;
    stride *= view.attributes[2];
  } else {
    const int added = result.shape.size() - operand.shape.size();
    for (int axis = 1 - added; axis < operand.shape.size(); ++axis) {
      result.strides.push_back(axis < 1 || operand.shape[axis] == 1 ? 0 : operand.strides[axis]);
    }
  }
  return result;
}

Tensor slice_at(const Tensor& sequence, int64_t step) {
  const int rank = sequence.rank();
  return sequence.view(sequence.shape().slice(1, rank), sequence.strides().slice(1, rank),
                       sequence.size() == 0 ? 0 : step * sequence.strides()[0]);
}

}  // namespace keyfold
