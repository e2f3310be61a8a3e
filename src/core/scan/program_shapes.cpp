// The shape of each operation's result.
#include "core/arrays/layout.h"
#include "core/scan/program.h"

namespace keyfold {
namespace {

using Attributes = std::span<const int64_t>;

/// Far beyond any memory, and small enough that no size in bytes, summed over a body, overflows.
constexpr int64_t kMaxElements = int64_t{1} << 40;

bool is_known(const Shape& shape) { return !contains(shape, kUnknown); }

Shape all_axes(int rank) {
  Shape axes;
  for (int axis = 0; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

void check_size(Op op, const Shape& shape) {
  int64_t count = 1;
  for (const int64_t length : shape) {
    if (__builtin_mul_overflow(count, std::max<int64_t>(length, 1), &count) ||
        count > kMaxElements) {
      fail<MemoryError>(name(op), " in the body needs the shape ", shape, ", which is too large");
    }
  }
}

Shape broadcast(Op op, const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(op, b, a);
  Shape result = a;
  for (int axis = 0; axis < b.size(); ++axis) {
    int64_t& length = result[a.size() - b.size() + axis];
    if (b[axis] == 1 || b[axis] == length) continue;
    if (length == 1 || length == kUnknown) {
      length = b[axis];
    } else if (b[axis] != kUnknown) {
      fail<ValueError>(name(op), " in the body has operands of shapes ", a, " and ", b,
                       "; they must broadcast together");
    }
  }
  return result;
}

Shape reduce(Op op, const Shape& shape, Attributes attributes) {
  const Shape axes = reduced_axes(op, attributes, shape.size());
  Shape result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!contains(axes, axis)) {
      result.push_back(shape[axis]);
      continue;
    }
    if (shape[axis] == 0 && (op == Op::Min || op == Op::Max)) {
      fail<ValueError>(name(op), " in the body is over axis ", axis, " of the shape ", shape,
                       "; it needs at least one element");
    }
    if (attributes[0] != 0) result.push_back(1);
  }
  return result;
}

Shape matmul(const Shape& a, const Shape& b) {
  const int a_batch = std::max(a.size() - 2, 0);
  const int b_batch = std::max(b.size() - 2, 0);
  if (a.empty() || b.empty() ||
      (a.back() != b[b_batch] && a.back() != kUnknown && b[b_batch] != kUnknown)) {
    fail<ValueError>("matmul in the body has operands of shapes ", a, " and ", b,
                     "; they must be (..., n, k) or (k,), and (..., k, m) or (k,)");
  }
  Shape result = broadcast(Op::MatMul, a.slice(0, a_batch), b.slice(0, b_batch));
  if (a.size() > 1) result.push_back(a[a_batch]);
  if (b.size() > 1) result.push_back(b.back());
  return result;
}

Shape reshape(const Shape& shape, Attributes lengths) {
  const auto refuse = [&] {
    fail<ValueError>("reshape in the body is from ", shape, " to ", Shape(lengths),
                     "; both must hold the same number of elements, and one length may be -1");
  };
  Shape result(lengths);
  int inferred = -1;
  for (int axis = 0; axis < result.size(); ++axis) {
    if (lengths[axis] == kSameLength && axis < shape.size()) {
      result[axis] = shape[axis];
    } else if (lengths[axis] == -1 && inferred < 0) {
      inferred = axis;
    } else if (lengths[axis] < 0) {
      refuse();
    }
  }
  if (!is_known(shape)) return result;
  if (inferred >= 0) {
    result[inferred] = 1;
    if (element_count(result) == 0) refuse();
    result[inferred] = element_count(shape) / element_count(result);
  }
  if (element_count(result) != element_count(shape)) refuse();
  return result;
}

Shape transpose(const Shape& shape, Attributes attributes) {
  Shape result;
  for (const int64_t axis : permutation(attributes, shape.size())) result.push_back(shape[axis]);
  return result;
}

Shape slice(const Shape& shape, Attributes attributes) {
  const int64_t axis = distinct_axes(Op::Slice, attributes.first(1), shape.size())[0];
  Shape result = shape;
  if (shape[axis] != kUnknown) result[axis] = select(attributes, shape[axis]).count;
  return result;
}

Shape expand_dims(const Shape& shape, Attributes attributes) {
  const int rank = shape.size() + static_cast<int>(attributes.size());
  const Shape axes = distinct_axes(Op::ExpandDims, attributes, rank);
  Shape result;
  for (int axis = 0, old = 0; axis < rank; ++axis) {
    result.push_back(contains(axes, axis) ? 1 : shape[old++]);
  }
  return result;
}

PartialShape squeeze(const Shape& shape, Attributes attributes) {
  if (attributes.empty() && !is_known(shape)) return std::nullopt;
  const Shape axes = distinct_axes(Op::Squeeze, attributes, shape.size());
  Shape result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!(axes.empty() ? shape[axis] == 1 : contains(axes, axis))) {
      result.push_back(shape[axis]);
    } else if (shape[axis] != 1 && shape[axis] != kUnknown) {
      fail<ValueError>("squeeze in the body is of axis ", axis, " of the shape ", shape,
                       "; its length must be 1");
    }
  }
  return result;
}

Shape broadcast_with(const Shape& shape, Attributes lengths) {
  const Shape other(lengths);
  element_count(other);  // Refuses negative lengths.
  return broadcast(Op::Broadcast, shape, other);
}

Shape concatenate(std::span<const PartialShape> operands, Attributes attributes) {
  Shape result = operands[0].value();
  const int64_t joined = distinct_axes(Op::Concatenate, attributes, result.size())[0];
  for (const PartialShape& operand : operands.subspan(1)) {
    const Shape& part = operand.value();
    bool fits = part.size() == result.size();
    for (int axis = 0; fits && axis < part.size(); ++axis) {
      const bool known = result[axis] != kUnknown && part[axis] != kUnknown;
      if (axis == joined) {
        result[axis] = known ? result[axis] + part[axis] : kUnknown;
      } else {
        fits = !known || result[axis] == part[axis];
        result[axis] = std::max(result[axis], part[axis]);
      }
    }
    if (!fits) {
      fail<ValueError>("concatenate in the body has operands of shapes ", operands[0].value(),
                       " and ", part, "; they may differ only in axis ", joined);
    }
    check_size(Op::Concatenate, result);
  }
  return result;
}

PartialShape apply_rule(Op op, std::span<const PartialShape> operands, Attributes attributes) {
  const Shape& first = operands[0].value();
  if (is_reduction(op)) return reduce(op, first, attributes);
  switch (op) {
    case Op::MatMul: return matmul(first, operands[1].value());
    case Op::Reshape: return reshape(first, attributes);
    case Op::Transpose: return transpose(first, attributes);
    case Op::Slice: return slice(first, attributes);
    case Op::ExpandDims: return expand_dims(first, attributes);
    case Op::Squeeze: return squeeze(first, attributes);
    case Op::Broadcast: return broadcast_with(first, attributes);
    case Op::Concatenate: return concatenate(operands, attributes);
    default: break;
  }
  Shape result = first;
  for (const PartialShape& other : operands.subspan(1)) {
    result = broadcast(op, result, other.value());
  }
  return result;
}

}  // namespace

PartialShape result_shape(Op op, std::span<const PartialShape> operands, Attributes attributes) {
  for (const PartialShape& operand : operands) {
    if (!operand) return std::nullopt;
    check_size(op, *operand);
  }
  PartialShape result = apply_rule(op, operands, attributes);
  if (result) check_size(op, *result);
  return result;
}

Shape distinct_axes(Op op, Attributes axes, int rank) {
  Shape result;
  for (const int64_t axis : axes) {
    if (axis < -rank || axis >= rank || contains(result, (axis + rank) % rank)) {
      fail<ValueError>(name(op), " in the body has the axes ", Shape(axes),
                       "; they must differ, and lie in [", -rank, ", ", rank, ")");
    }
    result.push_back((axis + rank) % rank);
  }
  return result;
}

Shape reduced_axes(Op op, Attributes attributes, int rank) {
  if (attributes.size() == 1) return all_axes(rank);
  Shape axes = distinct_axes(op, attributes.subspan(1), rank);
  std::sort(axes.begin(), axes.end());
  return axes;
}

Shape permutation(Attributes attributes, int rank) {
  Shape axes = distinct_axes(Op::Transpose, attributes, rank);
  if (attributes.empty()) {
    for (int axis = rank - 1; axis >= 0; --axis) axes.push_back(axis);
  }
  if (axes.size() != rank) {
    fail<ValueError>("transpose in the body has the axes ", axes, "; it needs all ", rank);
  }
  return axes;
}

Selection select(Attributes attributes, int64_t length) {
  if (attributes[3] == 0) fail<ValueError>("slice in the body has the step 0; use any other");
  const int64_t step = std::clamp(attributes[3], -length - 1, length + 1);
  const int64_t lowest = step < 0 ? -1 : 0;
  const auto place = [&](int64_t index) {
    return std::clamp(index < 0 ? index + length : index, lowest, length + lowest);
  };
  const int64_t first = place(attributes[1]);
  const int64_t span = step < 0 ? first - place(attributes[2]) : place(attributes[2]) - first;
  if (span <= 0) return {0, 0, 1};
  const int64_t count = ceil_div(span, std::abs(step));
  return {first, count, count == 1 ? 1 : step};
}

}  // namespace keyfold
