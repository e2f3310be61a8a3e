#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "keyfold/export.h"
#include "keyfold/options.h"
#include "keyfold/tensor.h"

namespace keyfold {

struct PlanOptions {
  Invalid invalid = Invalid::Raise;
  /// Shaped like the ids. `segment_reduce` then works as if it were given these rows, which are
  /// checked and arranged once; an `x` too short for them is an IndexError. Other operators use
  /// only the ids.
  std::optional<Tensor> rows = {};
};

/// Ids that are checked and grouped once, for many calls. A Plan keeps its own copy of what it
/// needs and never changes, so threads may share it.
class KEYFOLD_API Plan {
 public:
  /// `num_segments` is the largest id + 1 by default. An id out of range throws IndexError, unless
  /// `options` drop it.
  explicit Plan(const Tensor& ids, std::optional<std::int64_t> num_segments = {},
                const PlanOptions& options = {});

  /// Segment s holds positions [offsets[s], offsets[s + 1]). Offsets start at 0 and never fall.
  static Plan from_offsets(const Tensor& offsets, const std::optional<Tensor>& rows = {});

  /// The segments are the distinct tuples of these columns, in ascending order. Each column is a
  /// vector of integers or bools, with any values, and all have one length and device.
  static Plan from_keys(const std::vector<Tensor>& columns);

  /// For each column of `from_keys`, a new vector of the segments' keys. Other Plans have none.
  std::vector<Tensor> keys() const;

  std::int64_t num_segments() const;
  const Shape& shape() const;  ///< The shape of the ids.
  Device device() const;

  /// The same Plan, with its rows and keys, on that device.
  Plan to(Device device) const;

  /// New int64 vectors: each segment's size; their running sum from 0; and the flat positions in
  /// stable order of their ids, dropped positions last.
  Tensor counts() const;
  Tensor offsets() const;
  Tensor order() const;

 private:
  struct State;
  friend struct PlanAccess;
  explicit Plan(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

/// A tensor of ids, or a Plan made from one.
using SegmentIds = std::variant<Tensor, Plan>;

}  // namespace keyfold
