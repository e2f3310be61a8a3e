// What operators ask of a device. Operators have checked types, shapes and devices; a back end
// checks only the values of indices. Unless noted, tensors are aligned, may be empty, and no
// output overlaps an input. A kernel that throws has written nothing to an `out` of the user's.
#pragma once

#include <array>
#include <functional>

#include "core/arrays/dtypes.h"
#include "core/arrays/keys.h"
#include "core/arrays/layout.h"
#include "core/reductions/terms.h"
#include "keyfold/tensor.h"

namespace keyfold {

/// out[o, key, j] = finish(fold of term(weights[i, head of j] * values[o, rows[i], j]) over the
/// positions i that have that key), as core/reductions/table.h allows. Three-axis tensors have any
/// strides unless noted.
struct Fold {
  Combine combine = Combine::Sum;
  DType accumulator = DType::Float32;  ///< From accumulator_for.
  Tensor values;                       ///< (outer, length, inner), of any type but float8.
  Tensor rows;  ///< Optional vector of any integer type; in range wherever a position is kept.
  /// Optional, only with Groups: the same rows in the groups' order, as a contiguous Int32 vector.
  Tensor grouped_rows;
  /// Optional (positions, heads), contiguous and of value_type(); heads divides inner.
  Tensor weights;
  Term term = Term::Value;  ///< Any other comes without weights. Marks are combined as Int64.
  /// Contiguous, shaped like `out` and of value_type(), if the term or finish takes it. Under
  /// SquaredDeviation, the element after its last is readable.
  Tensor center;
  /// These two make gaps: values that contribute the identity, and keep their place in a block.
  bool skips_nan = false;
  Tensor where;  ///< Optional Bool, shaped like `values`.
  /// Two sums of real values in one pass, as the parts of a complex accumulator: that of the terms,
  /// and that of the weights, or of ones if there are none.
  bool paired = false;
  bool averages = false;  ///< Divides by the number of positions, gaps too, less `correction`.
  double correction = 0;
  Finish finish = Finish::None;
  /// Optional, with the shape and type of `out`, and perhaps `out` itself: where each fold starts,
  /// and the result for a key that never occurs. Only for a plain rule, and only the CPU takes it
  /// together with rows and weights.
  Tensor start;
  Element fill;  ///< In out's type: the result for a key that never occurs, without `start`.
  Tensor out;    ///< (outer, keys, inner).
  /// `out` is the whole of a tensor fresh from `allocate`, which no user sees after an error.
  bool out_is_new = false;
  bool out_is_recycled = false;  ///< It is new, but from `allocate_recycled`.

  /// Those that have the outer and inner axes, and so must be cut or turned together.
  std::array<Tensor*, 5> operands() { return {&values, &where, &center, &start, &out}; }

  bool has_gaps() const { return skips_nan || where.has_storage(); }
  /// Whether a contribution is anything but a value, or its product with a weight.
  bool has_terms() const { return term != Term::Value || has_gaps() || paired; }
  /// What values convert to before the term is applied.
  DType value_type() const {
    if (term == Term::MatchPosition) return center.dtype();
    if (is_mark(term)) return accumulator_for(values.dtype(), values.dtype(), Combine::Sum);
    return paired ? real_part(accumulator) : accumulator;
  }
};

/// Ends folds whose divisors, or whose being empty, a Fold cannot tell by itself. All tensors are
/// vectors of one length, and any but `out` may have any stride.
struct Settle {
  Tensor totals;  ///< Accumulators; or of any type but float8, if nothing is computed from them.
  Tensor counts;  ///< Optional whole numbers. Where one is `nothing`, the result is `fill`.
  int64_t nothing = 0;
  bool averages = false;  ///< Divides by the count, less `correction`.
  double correction = 0;
  Tensor divisors;  ///< Optional, of the type of real totals, in place of that.
  Finish finish = Finish::None;
  Tensor center;  ///< Contiguous, if the finish takes it.
  Element fill;
  Tensor out;

  bool computes() const { return averages || divisors.has_storage() || finish != Finish::None; }
};

/// out = start, then out[o, key of i, j] = updates[o, i, j], the last position winning.
/// All three have one type, which may be float8, and any strides; `start` may be `out` itself.
struct Assign {
  Tensor updates;
  Tensor start;
  Tensor out;
};

/// out[o, i, j] = ShiftedExp::of(x[o, i, j], largest[o, key, j]) / total[o, key, j], or 0 if
/// dropped.
struct Softmax {
  Tensor x;        ///< Any strides; any real type.
  Tensor largest;  ///< Contiguous, Float32 or Float64, as `total` is.
  Tensor total;
  Tensor out;  ///< Contiguous, of a float type.
};

struct Survey {
  int64_t largest_key = -1;
  bool are_sorted = false;  ///< As in Ids. It may be false although they are.
};

struct Dot;     // core/reductions/dot.h
struct Prefix;  // core/reductions/prefix.h
struct Scan;    // core/scan/scan.h

class Backend {
 public:
  virtual ~Backend() = default;

  /// A row-major tensor on this device. Throws MemoryError.
  virtual Tensor allocate(const Shape& shape, DType dtype) const = 0;
  /// The same for a result that will be written whole, and so gains nothing from untouched pages.
  virtual Tensor allocate_recycled(const Shape& shape, DType dtype) const {
    return allocate(shape, dtype);
  }
  /// The same with room for one more element, as a center needs.
  Tensor allocate_with_spare(const Shape& shape, DType dtype) const {
    const Tensor memory = allocate_recycled({element_count(shape) + 1}, dtype);
    return memory.view(shape, row_major_strides(shape, itemsize(dtype)));
  }
  /// Between tensors of one shape, any strides and any alignment, converting the type. They may be
  /// one view, and then nothing is done.
  virtual void copy(const Tensor& from, const Tensor& to) const = 0;
  /// Between contiguous tensors of one shape and type, of which one is here and the other anywhere.
  /// Host memory is ready, or free for reuse, on return.
  virtual void transfer(const Tensor& from, const Tensor& to) const = 0;
  /// Sets every element of a contiguous tensor.
  virtual void fill(const Tensor& to, const Element& value) const = 0;

  /// A new tensor in which every element is `value`.
  Tensor filled(const Shape& shape, DType dtype, const Element& value = {}) const {
    Tensor tensor = allocate(shape, dtype);
    fill(tensor, value);
    return tensor;
  }

  /// False while a graph is captured. The host can then read nothing, as compact groups need to.
  virtual bool can_wait() const { return true; }

  /// Runs an operator's kernels, whose checks of ids may then be put off until all are queued.
  /// `work` may be stopped and run again, so it must keep nothing from its first run.
  virtual void speculate(const std::function<void()>& work) const { work(); }

  /// The largest key, or -1 if there is none.
  virtual int64_t largest_key(const Ids& ids) const = 0;
  virtual Survey survey(const Ids& ids) const { return {largest_key(ids)}; }
  /// False only if every id is in range. Never throws IndexError, and need not look.
  virtual bool may_be_out_of_range(const Ids& ids) const = 0;
  /// An Int64 vector with each position's key, or kDropped.
  virtual Tensor locate(Keys keys) const = 0;
  /// Applies the rule of `rows` wherever `keys` (Int64, contiguous) is not kDropped, and sets the
  /// keys of dropped rows to kDropped.
  virtual void drop_with_rows(const Tensor& keys, const Ids& rows) const = 0;

  virtual Groups group(const Ids& ids, GroupLayout layout) const = 0;
  /// Each value's rank among the distinct ones of a vector of integers, if they are so few that
  /// this beats sorting them all.
  virtual std::optional<Ids> rank_if_few(const Tensor& /*values*/) const { return std::nullopt; }
  /// Whether this fold and a second one of the same values do best to share their groups.
  virtual bool shares_groups(const Fold& /*fold*/, const Ids& /*ids*/) const { return true; }
  /// Every form of the keys gives the same bits.
  virtual void fold(const Fold& fold, Keys keys) const = 0;
  virtual void settle(const Settle& settle) const = 0;
  virtual void assign(const Assign& assign, Keys keys) const = 0;
  /// How often each key occurs, into a vector fresh from `allocate`: Int64, or Int32 if the keys
  /// are fewer than 2^31 Ids.
  virtual void count(Keys keys, const Tensor& out) const = 0;
  /// out[o, i, j] = data[o, key of i, j], or 0 if dropped. `data` has any strides and type, and
  /// `out` is new and contiguous.
  virtual void gather(const Tensor& data, Keys keys, const Tensor& out) const = 0;
  /// No id is rejected here: the folds before it have seen them all.
  virtual void softmax(const Softmax& softmax, Keys keys) const = 0;
  virtual void dot(const Dot& dot) const = 0;
  virtual void prefix(const Prefix& prefix) const = 0;
  /// Scans each key's positions into a new, contiguous `out`, with 0 for a dropped one, if that
  /// beats sorting them into runs. Otherwise it returns false.
  virtual bool prefix_by_key(const Prefix& /*prefix*/, Keys /*keys*/, int64_t /*limit*/) const {
    return false;
  }
  virtual void scan(const Scan& scan) const = 0;

  /// Keys below `limit`, for a kernel that reads them only as Ids.
  Ids ids_of(Keys keys, int64_t limit) const {
    if (const Ids* ids = keys.as<Ids>()) return *ids;
    return {locate(keys), {.limit = limit, .drop_below = true, .drop_above = true}};
  }
};

}  // namespace keyfold
