// Moving elements without looking at them, in the widest words that their addresses allow.
#pragma once

#include <cuda_runtime.h>

#include <initializer_list>

#include "core/arrays/dtypes.h"
#include "keyfold/tensor.h"

namespace keyfold::cuda {

inline constexpr int64_t kWidestWord = 16;

/// The largest power of two, up to kWidestWord, that divides all these sizes and addresses.
inline int64_t common_word(std::initializer_list<int64_t> numbers) {
  int64_t bits = kWidestWord;
  for (const int64_t number : numbers) bits |= number;
  return bits & -bits;
}

inline int64_t address_of(const void* pointer) { return reinterpret_cast<intptr_t>(pointer); }

/// As many copies of an element of that type as fill the widest word.
inline Element repeat_element(const Element& value, DType dtype) {
  const int64_t width = itemsize(dtype);
  Element repeated;
  for (int byte = 0; byte < kWidestWord; ++byte) repeated.bytes[byte] = value.bytes[byte % width];
  return repeated;
}

/// The widest word that every position of the first `axes` axes is aligned to.
inline int64_t run_alignment(const Tensor& tensor, int axes) {
  int64_t word = common_word({address_of(tensor.data())});
  for (int axis = 0; axis < axes; ++axis) {
    if (tensor.shape()[axis] > 1) word = common_word({word, tensor.strides()[axis]});
  }
  return word;
}

/// The widest word in which the last of three axes can be read; at least one element.
inline int64_t row_word(const Tensor& tensor) {
  const int64_t width = itemsize(tensor.dtype());
  if (tensor.strides()[2] != width) return width;
  return common_word({tensor.shape()[2] * width, run_alignment(tensor, 2)});
}

/// Stores the first `bytes` of a word, at an address aligned to that.
__device__ inline void store_word(void* to, uint4 word, int64_t bytes) {
  switch (bytes) {
    case 1: *static_cast<uint8_t*>(to) = static_cast<uint8_t>(word.x); break;
    case 2: *static_cast<uint16_t*>(to) = static_cast<uint16_t>(word.x); break;
    case 4: *static_cast<uint32_t*>(to) = word.x; break;
    case 8: *static_cast<uint64_t*>(to) = uint64_t{word.y} << 32 | word.x; break;
    default: *static_cast<uint4*>(to) = word;
  }
}

/// A result's element as kernels carry it, since their accumulator may not hold it.
struct Filler {
  Filler() = default;
  Filler(const Element& value, DType dtype)
      : copies(repeat_element(value, dtype).as<uint4>()),
        width(static_cast<int>(itemsize(dtype))) {}

  __device__ void store(void* to) const { store_word(to, copies, width); }

  uint4 copies = {};
  int width = 0;
};

/// Calls f.operator()<Word>() with a type of that size and alignment.
template <class F>
void visit_word(int64_t bytes, F&& f) {
  switch (bytes) {
    case 1: return f.template operator()<uint8_t>();
    case 2: return f.template operator()<uint16_t>();
    case 4: return f.template operator()<uint32_t>();
    case 8: return f.template operator()<uint64_t>();
    default: return f.template operator()<uint4>();
  }
}

}  // namespace keyfold::cuda
