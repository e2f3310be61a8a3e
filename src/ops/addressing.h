// Indices into an array of any rank, as keys along the middle one of three axes.
#pragma once

#include "core/backend.h"

namespace keyfold {

struct Addressing {
  Ids ids;
  int64_t outer = 1;
  int64_t inner = 1;

  Shape data_shape() const { return {outer, ids.rule.limit, inner}; }
  Shape update_shape() const { return {outer, ids.values.size(), inner}; }
};

/// For tuples along the last axis of `indices`. The limit of `rule` is set here.
Addressing address_tuples(const Backend& backend, const Shape& data, const Tensor& indices,
                          int batch_dims, const IdRule& rule);

/// For indices that replace the `axis` coordinate of their own position.
Addressing address_elements(const Backend& backend, const Shape& data, const Tensor& indices,
                            int axis, const IdRule& rule, const char* argument);

}  // namespace keyfold
