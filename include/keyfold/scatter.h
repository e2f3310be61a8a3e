#pragma once

#include <cstdint>
#include <optional>

#include "keyfold/export.h"
#include "keyfold/options.h"
#include "keyfold/tensor.h"

namespace keyfold {

template <class Array>
struct BasicScatterNdOptions {
  Invalid invalid = Invalid::Raise;
  std::optional<Array> out = {};  ///< `data` itself works in place.
};
using ScatterNdOptions = BasicScatterNdOptions<Tensor>;

template <class Array>
struct BasicScatterElementsOptions {
  std::int64_t axis = 0;
  Invalid invalid = Invalid::Raise;
  std::optional<Array> out = {};  ///< `data` itself works in place.
};
using ScatterElementsOptions = BasicScatterElementsOptions<Tensor>;

struct GatherNdOptions {
  std::int64_t batch_dims = 0;  ///< So many leading axes are common to `data` and `indices`.
  Invalid invalid = Invalid::Raise;
};

struct GatherElementsOptions {
  std::int64_t axis = 0;
  Invalid invalid = Invalid::Raise;
};

/// ONNX's ScatterND: each tuple along the last axis of `indices` names a block of `data`, which
/// starts the fold of its updates. Takes None (the last update wins), Sum, Prod, Min and Max. A
/// negative index wraps once. Adding [10, 20, 30] to [1, 2, 3] at [[2], [0], [-1]] is [21, 2, 43].
KEYFOLD_API Tensor scatter_nd(const Tensor& data, const Tensor& indices, const Tensor& updates,
                              Reduce reduce = Reduce::None, const ScatterNdOptions& options = {});

/// ONNX's ScatterElements: an update goes to its own position, with `axis` replaced by its index.
/// `indices` and `updates` have one shape, and the rank of `data`. The rest is as in `scatter_nd`.
KEYFOLD_API Tensor scatter_elements(const Tensor& data, const Tensor& indices,
                                    const Tensor& updates, Reduce reduce = Reduce::None,
                                    const ScatterElementsOptions& options = {});

/// ONNX's GatherND: the block of `data` that each tuple along the last axis of `indices` names. A
/// negative index wraps once, and a dropped one reads 0.
KEYFOLD_API Tensor gather_nd(const Tensor& data, const Tensor& indices,
                             const GatherNdOptions& options = {});

/// ONNX's GatherElements: each index reads its own position, with `axis` replaced by the index. The
/// result has the shape of `indices`, and the rest is as in `gather_nd`.
KEYFOLD_API Tensor gather_elements(const Tensor& data, const Tensor& indices,
                                   const GatherElementsOptions& options = {});

namespace infer {

using ScatterNdOptions = BasicScatterNdOptions<Spec>;
using ScatterElementsOptions = BasicScatterElementsOptions<Spec>;

KEYFOLD_API Spec scatter_nd(const Spec& data, const Spec& indices, const Spec& updates,
                            Reduce reduce = Reduce::None, const ScatterNdOptions& options = {});
KEYFOLD_API Spec scatter_elements(const Spec& data, const Spec& indices, const Spec& updates,
                                  Reduce reduce = Reduce::None,
                                  const ScatterElementsOptions& options = {});
KEYFOLD_API Spec gather_nd(const Spec& data, const Spec& indices,
                           const GatherNdOptions& options = {});
KEYFOLD_API Spec gather_elements(const Spec& data, const Spec& indices,
                                 const GatherElementsOptions& options = {});

}  // namespace infer
}  // namespace keyfold
