// Making the sparse types from their parts.
#include "core/arrays/layout.h"
#include "ops/call.h"
#include "ops/rules.h"
#include "ops/segment_ids.h"
#include "ops/sparse.h"

namespace keyfold {
namespace {

void check_index_part(const Call& call, const char* argument, const Tensor& part, int rank) {
  call.check(argument, part);
  check_indices(argument, part.spec());
  if (part.rank() != rank) {
    fail<ValueError>(argument, " has the shape ", part.shape(), "; it must have rank ", rank);
  }
}

void check_lengths(const Shape& shape) {
  for (const int64_t length : shape) {
    if (length < 0) fail<ValueError>("shape has the length ", length, "; use 0 or more");
  }
}

void check_in_range(const char* argument, const Tensor& vector, int64_t limit) {
  backend_for(vector.device()).largest_key(flat_ids(argument, vector, {limit}));
}

Plan plan_from_crows(const Tensor& crows) {
  try {
    return Plan::from_offsets(crows);
  } catch (const ValueError& error) {
    std::string message = error.what();
    constexpr std::string_view kTheirName = "offsets";
    for (size_t at = 0; (at = message.find(kTheirName, at)) != std::string::npos;) {
      message.replace(at, kTheirName.size(), "crows");
    }
    throw ValueError(message);
  }
}

}  // namespace

Plan row_plan(const CSR& csr) {
  Plan plan = plan_from_crows(csr.crows());
  if (plan.shape() != csr.cols().shape()) {
    fail<ValueError>("crows ends in ", plan.shape()[0], "; it must end in ", csr.cols().size(),
                     ", the number of values");
  }
  return plan;
}

void require_matrix(const Shape& shape) {
  if (shape.size() != 2) fail<ValueError>("shape is ", shape, "; a CSR needs rank 2");
}

Tensor select_row(const Tensor& matrix, int64_t index) {
  return matrix.view({matrix.shape()[1]}, {matrix.strides()[1]}, index * matrix.strides()[0]);
}

COO SparseAccess::coo(const Tensor& indices, const Tensor& values, const Shape& shape) {
  const Call call("COO", "values", values);
  check_index_part(call, "indices", indices, 2);
  check_lengths(shape);
  const int64_t axes = indices.shape()[0];
  if (axes < 1 || axes > shape.size()) {
    fail<ValueError>("indices has the shape ", indices.shape(), " but shape is ", shape,
                     "; indices needs a row for each of one or more leading axes, and a column "
                     "for each entry");
  }
  const Shape block = shape.slice(static_cast<int>(axes), shape.size());
  require_shape("values", values.spec(), Shape{indices.shape()[1]}.append(block),
                "a block for each column of indices");
  COO coo;
  coo.indices_ = indices;
  coo.values_ = values;
  coo.shape_ = shape;
  return coo;
}

CSR SparseAccess::csr(const Tensor& crows, const Tensor& cols, const Tensor& values,
                      const Shape& shape) {
  const Call call("CSR", "values", values);
  check_index_part(call, "crows", crows, 1);
  check_index_part(call, "cols", cols, 1);
  check_lengths(shape);
  require_matrix(shape);
  if (crows.size() - 1 != shape[0]) {
    fail<ValueError>("crows has ", crows.size(), " entries; it needs one more than the ", shape[0],
                     " rows of ", shape);
  }
  require_shape("values", values.spec(), cols.shape(), "the shape of cols");
  CSR csr;
  csr.crows_ = crows;
  csr.cols_ = cols;
  csr.values_ = values;
  csr.shape_ = shape;
  return csr;
}

SelectedRows SparseAccess::selected_rows(const Tensor& rows, const Tensor& values, int64_t height) {
  const Call call("SelectedRows", "values", values);
  check_index_part(call, "rows", rows, 1);
  if (height < 0) fail<ValueError>("height is ", height, "; it must be 0 or more");
  if (values.rank() == 0 || values.shape()[0] != rows.size()) {
    fail<ValueError>("values has the shape ", values.shape(), "; it needs a first axis of length ",
                     rows.size(), ", as rows has");
  }
  SelectedRows selected;
  selected.rows_ = rows;
  selected.values_ = values;
  selected.shape_ = values.shape();
  selected.shape_[0] = height;
  return selected;
}

COO::COO(const Tensor& indices, const Tensor& values, const Shape& shape)
    : COO(SparseAccess::coo(indices, values, shape)) {
  const OperatorName name("COO");
  for (int axis = 0; axis < indices.shape()[0]; ++axis) {
    const std::string argument = join_text("indices[", axis, "]");
    check_in_range(argument.c_str(), select_row(indices, axis), shape[axis]);
  }
}

CSR::CSR(const Tensor& crows, const Tensor& cols, const Tensor& values, const Shape& shape)
    : CSR(SparseAccess::csr(crows, cols, values, shape)) {
  const OperatorName name("CSR");
  row_plan(*this);
  check_in_range("cols", cols, shape[1]);
}

SelectedRows::SelectedRows(const Tensor& rows, const Tensor& values, int64_t height)
    : SelectedRows(SparseAccess::selected_rows(rows, values, height)) {
  const OperatorName name("SelectedRows");
  check_in_range("rows", rows, height);
}

}  // namespace keyfold
