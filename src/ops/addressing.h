// Indices into an array of any rank, as keys along the middle one of three axes.
#pragma once

#include "core/arrays/keys.h"

namespace keyfold {

struct Addressing {
  std::variant<Ids, Tuples> indices;
  int64_t positions = 0;
  int64_t limit = 0;
  int64_t outer = 1;
  int64_t inner = 1;

  Keys keys() const {
    return std::visit([](const auto& form) { return Keys(form); }, indices);
  }
  Shape data_shape() const { return {outer, limit, inner}; }
  Shape update_shape() const { return {outer, positions, inner}; }
};

/// For tuples along the last axis of `indices`. The limit of `rule` is set here.
Addressing address_tuples(const Shape& data, const Tensor& indices, int batch_dims,
                          const IdRule& rule);

/// For indices that replace the `axis` coordinate of their own position.
Addressing address_elements(const Shape& data, const Tensor& indices, int axis, const IdRule& rule,
                            const char* argument);

}  // namespace keyfold
