// Moving elements between layouts and types.
#pragma once

#include "core/arrays/dtypes.h"
#include "keyfold/tensor.h"

namespace keyfold::cpu {

/// Converts n elements. Strides are in bytes, and neither side need be aligned.
using Converter = void (*)(const void* from, int64_t from_stride, void* to, int64_t to_stride,
                           int64_t n);

/// Between equal types, float8 included, it moves the bytes.
Converter converter(DType from, DType to);

/// Calls f.operator()<kBytes>() with an element's width.
template <class F>
decltype(auto) visit_width(int64_t bytes, F&& f) {
  switch (bytes) {
    case 1: return f.template operator()<1>();
    case 2: return f.template operator()<2>();
    case 4: return f.template operator()<4>();
    case 8: return f.template operator()<8>();
    default: return f.template operator()<16>();
  }
}

void copy(const Tensor& from, const Tensor& to);
void fill(const Tensor& to, const Element& value);

}  // namespace keyfold::cpu
