// Host memory, aligned to cache lines, on huge pages when large.
#pragma once

#include <cstddef>
#include <memory>

#include "core/fail.h"
#include "core/portable.h"
#include "keyfold/tensor.h"

namespace keyfold::cpu {

struct Release {
  size_t bytes = 0;
  OperatorName::Account account;
  bool is_scratch = false;  ///< If it is large, it goes to spare_pages.h.
  void operator()(void* memory) const;
};

using Memory = std::unique_ptr<void, Release>;

/// Room for `count` items of `size` bytes, unspecified or zeroed. Throws MemoryError.
Memory allocate_memory(int64_t count, int64_t size, bool zeroed = false);

Tensor allocate(const Shape& shape, DType dtype);

/// The same, but perhaps on pages that an earlier call used.
Tensor allocate_scratch(const Shape& shape, DType dtype);

/// Whether `allocate` gives so many bytes as fresh pages, which hold zeros.
bool allocates_zeros(int64_t bytes);

/// Says that at most so many rows of such a tensor will be written. If they are few, each then
/// takes a small page of memory and not a huge one.
void expect_writes(const Tensor& zeros, int64_t rows, int64_t row_bytes);

/// A kernel's temporary array of plain data.
template <class T>
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(int64_t count, bool zeroed = false)
      : memory_(allocate_memory(count, sizeof(T), zeroed)) {}

  T* data() const { return static_cast<T*>(memory_.get()); }
  T& operator[](int64_t index) const { return data()[index]; }

 private:
  Memory memory_;
};

}  // namespace keyfold::cpu
