#pragma once

#include <cstdint>
#include <optional>

#include "keyfold/export.h"
#include "keyfold/options.h"
#include "keyfold/plan.h"
#include "keyfold/segment.h"
#include "keyfold/tensor.h"

namespace keyfold {

class CSR;
class SelectedRows;

// The sparse types share the tensors that they are given, after checking them: a constructor throws
// IndexError for an index out of range. Entries may come in any order, and may name a place twice.
// Indices have any integer type; those that a conversion computes are Int64.

/// Entry i is the block values[i], at the coordinates indices[:, i] of the leading axes.
class KEYFOLD_API COO {
 public:
  /// `indices` is (k, n) with k >= 1, and `values` is (n, shape[k], shape[k + 1], ...).
  COO(const Tensor& indices, const Tensor& values, const Shape& shape);

  const Tensor& indices() const { return indices_; }
  const Tensor& values() const { return values_; }
  const Shape& shape() const { return shape_; }

  /// One entry for each place, in row-major order. Duplicates are reduced as by segment_reduce, in
  /// input order, except that bools stay bools under Sum. With None the last one wins.
  COO coalesce(Reduce reduce = Reduce::Sum) const;

  /// Duplicates are summed, and places without an entry hold `fill`, by default 0.
  Tensor to_dense(const std::optional<Scalar>& fill = {}) const;

  /// These two coalesce. A CSR needs a shape of rank 2.
  CSR to_csr(Reduce reduce = Reduce::Sum) const;
  SelectedRows to_selected_rows(Reduce reduce = Reduce::Sum) const;

 private:
  friend struct SparseAccess;
  COO() = default;

  Tensor indices_;
  Tensor values_;
  Shape shape_;
};

/// A matrix whose row r holds values[i] in column cols[i], for crows[r] <= i < crows[r + 1].
class KEYFOLD_API CSR {
 public:
  /// `crows` starts at 0, never falls, and has one entry more than there are rows.
  CSR(const Tensor& crows, const Tensor& cols, const Tensor& values, const Shape& shape);

  const Tensor& crows() const { return crows_; }
  const Tensor& cols() const { return cols_; }
  const Tensor& values() const { return values_; }
  const Shape& shape() const { return shape_; }

  /// `to_coo` keeps the entries as they are. The other conversions are those of that COO.
  COO to_coo() const;
  Tensor to_dense(const std::optional<Scalar>& fill = {}) const;
  SelectedRows to_selected_rows(Reduce reduce = Reduce::Sum) const;

 private:
  friend struct SparseAccess;
  CSR() = default;

  Tensor crows_;
  Tensor cols_;
  Tensor values_;
  Shape shape_;
};

/// A tensor of `height` rows, of which row rows[i] is values[i].
class KEYFOLD_API SelectedRows {
 public:
  /// `rows` is a vector, with an entry for each position along the first axis of `values`.
  SelectedRows(const Tensor& rows, const Tensor& values, std::int64_t height);

  const Tensor& rows() const { return rows_; }
  const Tensor& values() const { return values_; }
  std::int64_t height() const { return shape_[0]; }
  const Shape& shape() const { return shape_; }  ///< That of the dense tensor.

  /// `to_coo` keeps the entries as they are. The other conversions are those of that COO.
  COO to_coo() const;
  Tensor to_dense(const std::optional<Scalar>& fill = {}) const;
  CSR to_csr(Reduce reduce = Reduce::Sum) const;

 private:
  friend struct SparseAccess;
  SelectedRows() = default;

  Tensor rows_;
  Tensor values_;
  Shape shape_;
};

/// segment_reduce for only the ids that occur, in ascending order, with the dense result's bits.
/// Memory does not depend on `num_segments`. The ids cover the leading axes, and there is no `out`.
KEYFOLD_API SelectedRows sparse_segment_reduce(const Tensor& x, const SegmentIds& ids,
                                               std::optional<std::int64_t> num_segments = {},
                                               Reduce reduce = Reduce::Sum,
                                               const SegmentOptions& options = {});

namespace infer {

/// The result's values. How many rows they have depends on the ids.
KEYFOLD_API Spec sparse_segment_reduce(const Spec& x, const Spec& ids,
                                       std::optional<std::int64_t> num_segments = {},
                                       Reduce reduce = Reduce::Sum,
                                       const SegmentOptions& options = {});

}  // namespace infer
}  // namespace keyfold
