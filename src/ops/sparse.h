// The index side of the sparse conversions. Their values then go through one public operator, which
// the Python package calls itself, so that PyTorch can differentiate it.
#pragma once

#include "core/backend.h"
#include "keyfold/sparse.h"

namespace keyfold {

/// Constructors that check types and shapes, but do not read the indices.
struct KEYFOLD_API SparseAccess {
  static COO coo(const Tensor& indices, const Tensor& values, const Shape& shape);
  static CSR csr(const Tensor& crows, const Tensor& cols, const Tensor& values, const Shape& shape);
  static SelectedRows selected_rows(const Tensor& rows, const Tensor& values, int64_t height);
};

/// Position `index` of the first axis, without that axis.
Tensor select_row(const Tensor& matrix, int64_t index);

/// Checks `crows`, and returns the Plan whose segments are the rows.
Plan row_plan(const CSR& csr);

/// A Plan over only the keys that occur.
struct SelectedKeys {
  Plan plan;
  Tensor keys;  ///< Int64, ascending: the key of each of the plan's segments.
  int64_t limit = 0;
};

/// The plan takes the shape of the label.
SelectedKeys select_keys(const Ids& ids);

/// Checks a call of sparse_segment_reduce, and selects its ids.
KEYFOLD_API SelectedKeys select_segments(const Tensor& x, const SegmentIds& ids,
                                         std::optional<int64_t> num_segments, Reduce reduce,
                                         const SegmentOptions& options);

/// The reduction that merges duplicate values: Sum is OR for bools. Refuses what it cannot merge.
KEYFOLD_API Reduce merging_reduce(DType values, Reduce reduce);

/// Each entry's row-major position among the blocks of the dense tensor.
KEYFOLD_API Ids dense_positions(const COO& coo);

/// The entries of a COO, grouped by place.
class KEYFOLD_API Places {
 public:
  explicit Places(const COO& coo);

  const Plan& plan() const { return selection_.plan; }

  /// The position of the last entry at each place, shaped (places, 1).
  Tensor last() const;

  /// The coordinates of the places, as a COO and as a CSR holds them.
  Tensor indices() const;
  Tensor crows() const;
  Tensor cols() const;

 private:
  /// A vector of any integer type, stride and alignment.
  Tensor coordinates(int axis) const;

  COO coo_;
  std::optional<Shape> field_bytes_;  ///< If each coordinate has whole bytes of the key to itself.
  SelectedKeys selection_;
};

/// An equal COO whose entries are single elements, in the row-major order of the values.
KEYFOLD_API COO as_elements(const COO& coo);

/// Throws ValueError unless the shape has rank 2, as a CSR needs.
KEYFOLD_API void require_matrix(const Shape& shape);

struct RankedRows {
  Tensor rows;  ///< Those that have an entry, ascending.
  /// Shaped (places, 1): for each place in those rows, its entry, or an index out of range.
  Tensor entries;
};
/// The COO names no place twice.
KEYFOLD_API RankedRows rank_rows(const COO& coo);

}  // namespace keyfold
