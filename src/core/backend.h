// What operators ask of a device. Operators have checked types, shapes and devices; a back end
// checks only the values of indices. Unless noted, tensors are aligned, may be empty, and no
// output overlaps an input. A kernel that throws has written nothing to an `out` of the user's.
#pragma once

#include <optional>

#include "core/arrays/dtypes.h"
#include "core/arrays/ids.h"
#include "core/reductions/terms.h"
#include "keyfold/tensor.h"

namespace keyfold {

/// Positions 0 to size - 1, sorted stably by key.
struct Groups {
  int64_t size = 0;  ///< Dropped positions included.
  Tensor offsets;    ///< Int64: group g is order[offsets[g]] to order[offsets[g + 1] - 1].
  Tensor order;      ///< UInt32 or Int64, dropped positions last. No storage: already in order.
  Tensor keys;       ///< Int64, ascending: each group's key. No storage: group g has key g.
  /// Optional, for the back end's own use: each position's key, or count() if it is dropped.
  Tensor position_keys;

  int64_t count() const { return offsets.size() - 1; }
};

enum class GroupLayout : uint8_t {
  Any,      ///< The back end's choice.
  Kept,     ///< The same, for groups that will serve many folds.
  Compact,  ///< Only the keys that occur, in memory that does not depend on the rule's limit.
};

/// Index tuples that name places in a row-major array. A tuple's key is the sum of each entry
/// times its scale, plus each of the tuple's own coordinates times its position scale.
struct Tuples {
  Tensor indices;  ///< (..., k), of any integer type and strides; k may be 0.
  Shape limits;    ///< k of them, each in place of rule.limit.
  Shape scales;
  Shape position_scales;  ///< One for each axis of `indices` but the last.
  IdRule rule;
  IdLabel label;
};

/// out[o, key, j] = finish(fold of term(weights[i, head of j] * values[o, rows[i], j]) over the
/// positions i that have that key). Three-axis tensors have any strides unless noted.
struct Fold {
  Combine combine = Combine::Sum;
  DType accumulator = DType::Float32;  ///< From accumulator_for.
  Tensor values;                       ///< (outer, length, inner), of any type but float8.
  Tensor rows;     ///< Optional vector of any integer type; in range wherever a position is kept.
  Tensor weights;  ///< Optional (positions, heads), contiguous accumulators; heads divides inner.
  Term term = Term::Value;  ///< Any other comes without weights.
  /// Contiguous and shaped like `out`, for a term or ShiftedLog. Values convert to its type, which
  /// is the accumulator's except under MatchPosition (Min over Int64).
  Tensor center;
  Finish finish = Finish::None;
  double correction = 0;
  /// Optional, with the shape and type of `out`, and perhaps `out` itself: where each fold starts,
  /// and the result for a key that never occurs. Comes without rows, weights, term and finish.
  Tensor start;
  Element fill;  ///< In out's type: the result for a key that never occurs, without `start`.
  Tensor out;    ///< (outer, keys, inner).
  bool out_is_zero = false;  ///< `out` came from allocate_if_zero.
  bool out_is_new = false;   ///< No user sees `out` after an error, so it may be written early.
};

/// out = start, then out[o, key of i, j] = updates[o, i, j], the last position winning.
/// All three have one type, which may be float8, and any strides; `start` may be `out` itself.
struct Assign {
  Tensor updates;
  Tensor start;
  Tensor out;
};

/// out[o, i, j] = shifted_exp(x[o, i, j], largest[o, key, j]) / total[o, key, j], or 0 if dropped.
struct Softmax {
  Tensor x;        ///< Any strides; any real type.
  Tensor largest;  ///< Contiguous, Float32 or Float64, as `total` is.
  Tensor total;
  Tensor out;  ///< Contiguous, of a float type.
};

struct Dot;     // core/reductions/dot.h
struct Prefix;  // core/reductions/prefix.h
struct Scan;    // core/scan/scan.h

class Backend {
 public:
  virtual ~Backend() = default;

  /// A row-major tensor on this device. Throws MemoryError.
  virtual Tensor allocate(const Shape& shape, DType dtype) const = 0;
  /// The same, but only if zeroed memory of that size comes at no extra cost.
  virtual std::optional<Tensor> allocate_if_zero(const Shape& /*shape*/, DType /*dtype*/) const {
    return std::nullopt;
  }
  /// Between tensors of one shape, any strides and any alignment, converting the type.
  virtual void copy(const Tensor& from, const Tensor& to) const = 0;
  /// Between contiguous tensors of one shape and type, of which one is here and the other anywhere.
  /// Host memory is ready, or free for reuse, on return.
  virtual void transfer(const Tensor& from, const Tensor& to) const = 0;
  /// Sets every element of a contiguous tensor.
  virtual void fill(const Tensor& to, const Element& value) const = 0;

  /// The largest key, or -1 if there is none.
  virtual int64_t largest_key(const Ids& ids) const = 0;
  /// False only if every id is in range. Never throws IndexError, and need not look.
  virtual bool may_be_out_of_range(const Ids& ids) const = 0;
  /// An Int64 vector with each tuple's key, or kDropped.
  virtual Tensor locate(const Tuples& tuples) const = 0;
  /// Applies the rule of `rows` wherever `keys` (Int64, contiguous) is not kDropped, and sets the
  /// keys of dropped rows to kDropped.
  virtual void drop_with_rows(const Tensor& keys, const Ids& rows) const = 0;

  virtual Groups group(const Ids& ids, GroupLayout layout) const = 0;
  /// Each key's number of positions, into a contiguous Int64 vector that covers all keys.
  virtual void group_sizes(const Groups& groups, const Tensor& sizes) const = 0;
  /// An Int64 vector with each position's key, or kDropped.
  virtual Tensor ungroup(const Groups& groups) const = 0;

  virtual void fold(const Fold& fold, const Groups& groups) const = 0;
  /// The same bits from ids that are not grouped; a back end may find a way not to group them.
  virtual void fold_ids(const Fold& fold, const Ids& ids) const = 0;
  virtual void assign(const Assign& assign, const Ids& ids) const = 0;

  /// How often each key occurs, into a contiguous Int64 vector, or an Int32 one if there are fewer
  /// than 2^31 ids.
  virtual void count(const Ids& ids, const Tensor& out) const = 0;

  /// out[o, i, j] = data[o, key of i, j], or 0 if dropped. `data` has any strides and type, and
  /// `out` is new and contiguous.
  virtual void gather(const Tensor& data, const Ids& ids, const Tensor& out) const = 0;
  /// No id is rejected here: the folds before it have seen them all.
  virtual void softmax(const Softmax& softmax, const Ids& ids) const = 0;

  /// The elementwise operators in one pass, without an array of keys. They
  /// return false for what they do not take, a bad index included. A scatter's `out` may be `data`
  /// itself, and is unchanged after false.
  virtual bool try_gather_elements(const Tensor& /*data*/, const Tensor& /*indices*/,
                                   int64_t /*axis*/, const Tensor& /*out*/) const {
    return false;
  }
  virtual bool try_scatter_elements(const Tensor& /*data*/, const Tensor& /*indices*/,
                                    const Tensor& /*updates*/, Reduce /*reduce*/, int64_t /*axis*/,
                                    const Tensor& /*out*/) const {
    return false;
  }

  virtual void dot(const Dot& dot) const = 0;
  virtual void prefix(const Prefix& prefix) const = 0;
  virtual void scan(const Scan& scan) const = 0;
};

}  // namespace keyfold
