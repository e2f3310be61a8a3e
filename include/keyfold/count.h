#pragma once

#include <cstdint>
#include <optional>

#include "keyfold/export.h"
#include "keyfold/options.h"
#include "keyfold/tensor.h"

namespace keyfold {

struct IntBincountOptions {
  Invalid invalid = Invalid::Drop;  ///< For an element outside [low, high).
};

template <class Array>
struct BasicBincountOptions {
  std::optional<std::int64_t> axis = {};  ///< Counts each slice along this axis apart.
  std::optional<Array> out = {};          ///< It has the result's type and shape.
};
using BincountOptions = BasicBincountOptions<Tensor>;

/// Element j counts the elements of `x`, of any rank, that equal low + j, for j < high - low.
/// Counts are Int32 or Int64: by default Int32 for Int32 input, else Int64. A count that Int32
/// cannot hold throws ValueError. With x = [3, 1, 3, 9], low = 1 and high = 4 it is [1, 0, 2].
KEYFOLD_API Tensor int_bincount(const Tensor& x, std::int64_t low, std::int64_t high,
                                std::optional<DType> dtype = {},
                                const IntBincountOptions& options = {});

/// NumPy's bincount: element j counts the elements of `x` that equal j, or sums their weights in
/// the promised order. There are max(x) + 1 bins, or `minlength` if that is more.
///
/// Counts are Int64. Float weights keep their type; others become Float64. A negative element
/// throws IndexError.
KEYFOLD_API Tensor bincount(const Tensor& x, const std::optional<Tensor>& weights = {},
                            std::int64_t minlength = 0, const BincountOptions& options = {});

namespace infer {

using BincountOptions = BasicBincountOptions<Spec>;

KEYFOLD_API Spec int_bincount(const Spec& x, std::int64_t low, std::int64_t high,
                              std::optional<DType> dtype = {},
                              const IntBincountOptions& options = {});

/// The number of bins depends on the data, so it is unknown unless `x` is empty or `out` shows it.
KEYFOLD_API Spec bincount(const Spec& x, const std::optional<Spec>& weights = {},
                          std::int64_t minlength = 0, const BincountOptions& options = {});

}  // namespace infer
}  // namespace keyfold
