// Where one back-end call puts its work: a GPU, and the caller's current stream on it.
#pragma once

#include <memory>

#include "cuda/runtime/device.h"
#include "cuda/runtime/memory.h"
#include "keyfold/tensor.h"

namespace keyfold::cuda {

/// Uninitialised device memory. Kernels queued before it is destroyed may still use it.
template <class T>
using Scratch = std::shared_ptr<T>;

enum class Lifetime : uint8_t { Call, Lasting };

class Queue {
 public:
  explicit Queue(int gpu);

  int gpu() const { return stream_.gpu; }
  const DeviceTraits& traits() const { return traits_; }
  cudaStream_t stream() const { return stream_.handle; }

  /// Must not outlive this queue.
  template <class T>
  Scratch<T> scratch(int64_t count) const {
    return std::static_pointer_cast<T>(allocate_scratch(stream_, count * sizeof(T)));
  }
  /// A row-major tensor, which may outlive the call only if it is lasting.
  Tensor allocate(const Shape& shape, DType dtype, Lifetime lifetime = Lifetime::Lasting) const;
  Tensor temporary(const Shape& shape, DType dtype) const {
    return allocate(shape, dtype, Lifetime::Call);
  }

  /// Keeps a tensor that was made on another stream from being reused too early for this one.
  void use(const Tensor& tensor) const;

  void set_bytes(void* to, int value, int64_t bytes) const;
  /// Between device addresses.
  void copy_bytes(const void* from, void* to, int64_t bytes) const;

  bool is_captured() const { return stream_.graph != nullptr; }

  /// Between any two addresses; waits for the stream. Throws ValueError during a graph capture.
  void copy_and_wait(const void* from, void* to, int64_t bytes) const;
  template <class T>
  T read(const T* from) const {
    T value;
    copy_and_wait(from, &value, sizeof(T));
    return value;
  }

 private:
  const DeviceTraits& traits_;
  DeviceGuard guard_;
  Stream stream_;
};

}  // namespace keyfold::cuda
