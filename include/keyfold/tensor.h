#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "keyfold/dtype.h"
#include "keyfold/export.h"
#include "keyfold/shape.h"

namespace keyfold {

enum class DeviceKind : std::uint8_t { Cpu, Cuda };

struct Device {
  DeviceKind kind = DeviceKind::Cpu;
  int index = 0;

  friend bool operator==(const Device&, const Device&) = default;
};

/// Where borrowed memory lies, how it is laid out, and what keeps it alive.
struct BorrowOptions {
  std::optional<Strides> strides = {};  ///< In bytes; row-major if absent.
  Device device = {};
  std::shared_ptr<void> owner = {};  ///< Released with the last view of the memory.
};

/// A strided array that owns or borrows its memory. Copies share that memory.
class KEYFOLD_API Tensor {
 public:
  /// A tensor without storage.
  Tensor() {}  // NOLINT(modernize-use-equals-default): `= default` would clear both shapes.

  /// A new row-major tensor whose elements are unspecified.
  static Tensor empty(const Shape& shape, DType dtype, Device device = {});

  /// A view of the caller's memory. The view of const memory cannot be an `out`.
  static Tensor borrow(void* data, const Shape& shape, DType dtype,
                       const BorrowOptions& options = {});
  static Tensor borrow(const void* data, const Shape& shape, DType dtype,
                       const BorrowOptions& options = {});

  /// A copy of `values` on the CPU: a vector, unless `shape` says otherwise.
  template <class T>
  static Tensor of(const std::vector<T>& values, const std::optional<Shape>& shape = {}) {
    const Tensor flat = empty({static_cast<std::int64_t>(values.size())}, dtype_of<T>());
    std::copy(values.begin(), values.end(), flat.data<T>());
    return shape ? flat.reshape(*shape) : flat;
  }

  bool has_storage() const { return has_storage_; }
  bool writable() const { return writable_; }
  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  int rank() const { return shape_.size(); }
  const Shape& shape() const { return shape_; }
  const Strides& strides() const { return strides_; }
  Spec spec() const { return {shape_, dtype_}; }
  bool is_contiguous() const;

  /// The number of elements.
  std::int64_t size() const { return size_; }

  /// The address of the first element. T is not checked against dtype().
  template <class T = void>
  T* data() const {
    return static_cast<T*>(data_);
  }

  /// Another view of the same memory, `offset` bytes from data(). Its bounds are not checked.
  Tensor view(const Shape& shape, const Strides& strides, std::int64_t offset = 0) const;

  /// The same elements in another shape: a view where the strides allow, else a copy.
  Tensor reshape(const Shape& shape) const;

  /// A row-major tensor of that type, or on that device: this one if it already is, else a copy.
  Tensor contiguous() const { return to(dtype_); }
  Tensor to(DType dtype) const;
  Tensor to(Device device) const;

  /// The elements in row-major order, converted to T.
  template <class T>
  std::vector<T> to_vector() const {
    const Tensor host = to(Device{}).to(dtype_of<T>());
    return std::vector<T>(host.data<T>(), host.data<T>() + size_);
  }

 private:
  void* data_ = nullptr;
  std::shared_ptr<void> owner_;
  std::int64_t size_ = 0;
  Device device_;
  DType dtype_ = DType::Float32;
  bool has_storage_ = false;
  bool writable_ = false;
  Shape shape_;
  Strides strides_;
};

}  // namespace keyfold
