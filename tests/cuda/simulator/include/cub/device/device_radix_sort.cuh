// What CUB documents of its radix sort, on the simulated GPU.
#pragma once

#include <simulator.h>

#include <algorithm>
#include <vector>

namespace cub {

template <class T>
struct DoubleBuffer {
  DoubleBuffer(T* current, T* alternate) : buffers{current, alternate} {}

  T* buffers[2];
  int selector = 0;
};

struct DeviceRadixSort {
  /// Sorts by 8 bits at a time, from one buffer into the other, as CUB does.
  template <class Key, class Value, class Size>
  static cudaError_t SortPairs(void* workspace, size_t& bytes, DoubleBuffer<Key>& keys,
                               DoubleBuffer<Value>& values, Size size, int first_bit, int end_bit,
                               cudaStream_t stream) {
    bytes = 1;
    simulator::counters().sorts += workspace != nullptr ? 1 : 0;
    for (int bit = first_bit; workspace != nullptr && bit < end_bit; bit += 8) {
      const Key mask = (Key{1} << std::min(8, end_bit - bit)) - 1;
      simulator::enqueue(stream, [=, from = keys.selector] {
        const auto digit = [&](Size i) { return keys.buffers[from][i] >> bit & mask; };
        std::vector<Size> next(mask + 2);
        for (Size i = 0; i < size; ++i) ++next[digit(i) + 1];
        for (Key d = 0; d < mask; ++d) next[d + 1] += next[d];
        for (Size i = 0; i < size; ++i) {
          const Size to = next[digit(i)]++;
          keys.buffers[1 - from][to] = keys.buffers[from][i];
          values.buffers[1 - from][to] = values.buffers[from][i];
        }
      });
      values.selector = keys.selector = 1 - keys.selector;
    }
    return cudaSuccess;
  }

  /// Leaves the input as it is, and so needs a third pair of buffers.
  template <class Word, class Size>
  static cudaError_t SortPairs(void* workspace, size_t& bytes, const Word* keys_in, Word* keys_out,
                               const Word* values_in, Word* values_out, Size size, int first_bit,
                               int end_bit, cudaStream_t stream) {
    const size_t each = size * sizeof(Word);
    bytes = 2 * each;
    if (workspace == nullptr) return cudaSuccess;
    DoubleBuffer<Word> keys(keys_out, static_cast<Word*>(workspace));
    DoubleBuffer<Word> values(values_out, static_cast<Word*>(workspace) + size);
    keys.selector = values.selector = (end_bit - first_bit + 7) / 8 % 2;
    cudaMemcpyAsync(keys.buffers[keys.selector], keys_in, each, cudaMemcpyDefault, stream);
    cudaMemcpyAsync(values.buffers[keys.selector], values_in, each, cudaMemcpyDefault, stream);
    size_t ignored = 0;
    return SortPairs(workspace, ignored, keys, values, size, first_bit, end_bit, stream);
  }
};

}  // namespace cub
