// Private operators, of which the package builds gradients and distributed reductions. Unless a
// rule is given, an index out of range is dropped.
#pragma once

#include <optional>

#include "core/arrays/ids.h"
#include "core/reductions/terms.h"
#include "keyfold/options.h"
#include "keyfold/segment.h"
#include "keyfold/tensor.h"

namespace keyfold {

/// An Int64 vector of the numbers from 0.
Tensor count_up(int64_t length, Device device);

/// Element (i, h) is the dot product of a[:, a_ids[i], h, :] and b[:, b_ids[i], h, :], in the
/// order of core/reductions/dot.h. Absent `b_ids` count up from 0.
KEYFOLD_API Tensor dot(const Tensor& a, const Tensor& a_ids, const Tensor& b,
                       const std::optional<Tensor>& b_ids, DType accumulator);

/// The slices of `values` along `axis` that a vector of ids names. No id wraps. `out` has the
/// result's Spec, is contiguous and overlaps nothing.
KEYFOLD_API Tensor take(const Tensor& values, const Tensor& ids, int64_t axis,
                        const std::optional<Tensor>& out = {});

/// Writes `data` to `out`, with updates[o, i, j] folded into element (o, ids[i], j). No id wraps.
/// `ids` is a vector, and the others have one type. `out` is contiguous and may be `data`. An error
/// may leave it partly written.
KEYFOLD_API Tensor scatter_rows(const Tensor& data, const Tensor& ids, const Tensor& updates,
                                Reduce reduce, const Tensor& out);

/// A sum by `segment_reduce` along axis 0, in which each segment starts from its row of `data`. On
/// the CPU only. `options.out` is given, has the Spec of `data`, and overlaps nothing. An error may
/// leave it partly written.
Tensor segment_sum_onto(const Tensor& data, const Tensor& x, const Tensor& ids,
                        const SegmentOptions& options);

/// The keys of index tuples, as `Tuples` in core/arrays/keys.h defines them. A negative entry
/// wraps.
KEYFOLD_API Tensor locate(const Tensor& indices, const Shape& limits, const Shape& scales,
                          const Shape& position_scales);

/// `invalid` is "raise", "drop", "drop negative", which raises for the others, or "raise only", for
/// an operator that offers no choice.
KEYFOLD_API IdRule key_rule(int64_t low, int64_t limit, bool wrap, std::string_view invalid);

/// Each id's key or kDropped, as Int64 in the shape of `ids`, which errors call `argument`. With
/// `among`, other keys of that shape, the result is those, less the ones whose id is dropped.
KEYFOLD_API Tensor to_keys(const Tensor& ids, const IdRule& rule, const char* argument,
                           const std::optional<Tensor>& among);

/// finish(term(x, center), center) for each element. `x` is Float32 or Float64, and `center`, which
/// is needed if either function takes one, has its shape and type.
KEYFOLD_API Tensor evaluate_each(Term term, Finish finish, const Tensor& x,
                                 const std::optional<Tensor>& center);

}  // namespace keyfold
