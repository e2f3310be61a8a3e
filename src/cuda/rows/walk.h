// Byte offsets of a row-major position in two tensors of one shape and any strides.
#pragma once

#include <cuda_runtime.h>

#include "keyfold/shape.h"

namespace keyfold::cuda {

class Walk {
 public:
  struct Offsets {
    int64_t first = 0;
    int64_t second = 0;
  };

  Walk(const Shape& shape, const Strides& first, const Strides& second) {
    for (int axis = 0; axis < shape.size(); ++axis)
      append(shape[axis], {first[axis], second[axis]});
  }

  /// Adds an innermost axis, merging it with the one before where both tensors allow.
  void append(int64_t length, Offsets strides) {
    if (length == 1) return;
    Axis* const last = rank_ > 0 ? &axes_[rank_ - 1] : nullptr;
    if (last != nullptr && last->strides.first == length * strides.first &&
        last->strides.second == length * strides.second) {
      *last = {last->length * length, strides};
    } else {
      axes_[rank_++] = {length, strides};
    }
  }

  __device__ Offsets operator[](int64_t position) const {
    Offsets offsets;
    for (int axis = rank_ - 1; axis >= 0; --axis) {
      const int64_t rest = axis == 0 ? 0 : position / axes_[axis].length;
      const int64_t coordinate = position - rest * axes_[axis].length;
      offsets.first += coordinate * axes_[axis].strides.first;
      offsets.second += coordinate * axes_[axis].strides.second;
      position = rest;
    }
    return offsets;
  }

 private:
  struct Axis {
    int64_t length = 1;
    Offsets strides;
  };

  int rank_ = 0;
  Axis axes_[kMaxRank + 1];
};

}  // namespace keyfold::cuda
