#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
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

  /// The same, but it throws TypeError unless T is the C++ type of `dtype`, as data<T>() does.
  template <class T>
  requires(!std::is_void_v<T>) static Tensor
      borrow(T* data, const Shape& shape, DType dtype, const BorrowOptions& options = {}) {
    check_pointer<std::remove_cv_t<std::remove_all_extents_t<T>>>(dtype);
    using Untyped = std::conditional_t<std::is_const_v<T>, const void, void>;
    return borrow(static_cast<Untyped*>(data), shape, dtype, options);
  }

  /// A view of all the values: a vector, unless `shape` says otherwise.
  template <class T, std::size_t kExtent>
  static Tensor borrow(std::span<T, kExtent> values, const std::optional<Shape>& shape = {}) {
    const Tensor flat = borrow(values.data(), {static_cast<std::int64_t>(values.size())},
                               dtype_of<std::remove_cv_t<T>>());
    return shape ? flat.reshape(*shape) : flat;
  }
  template <class T, class Allocator>
  static Tensor borrow(std::vector<T, Allocator>& values, const std::optional<Shape>& shape = {}) {
    return borrow(std::span(values), shape);
  }
  template <class T, class Allocator>
  static Tensor borrow(const std::vector<T, Allocator>& values,
                       const std::optional<Shape>& shape = {}) {
    return borrow(std::span(values), shape);
  }
  /// A temporary would not outlive the view. `of` copies it.
  template <class T, class Allocator>
  static Tensor borrow(const std::vector<T, Allocator>&&,
                       const std::optional<Shape>& = {}) = delete;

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
  bool is_contiguous() const;  ///< Whether it is row-major, without gaps.

  /// The number of elements.
  std::int64_t size() const { return size_; }

  /// The address of the first element. It throws TypeError unless T is void, a type of bytes, the
  /// C++ type of dtype(), or what that is stored in: uint16_t for a 16-bit float, the real type for
  /// a complex one, or a class of whole elements such as __half.
  template <class T = void>
  T* data() const {
    check_pointer<std::remove_cv_t<std::remove_all_extents_t<T>>>(dtype_);
    return data_as<T>();
  }

  /// The same address, with no check of T.
  template <class T>
  T* data_as() const {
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
  template <class T>
  static void check_pointer([[maybe_unused]] DType dtype) {
    constexpr bool kIsUntyped = std::is_void_v<T> || std::is_same_v<T, std::byte> ||
                                std::is_same_v<T, char> || std::is_same_v<T, unsigned char>;
    if constexpr (!kIsUntyped) {
      if constexpr (std::is_integral_v<T> || std::is_same_v<T, float> ||
                    std::is_same_v<T, double> || std::is_same_v<T, std::complex<float>> ||
                    std::is_same_v<T, std::complex<double>>) {
        check_element(dtype_of<T>(), dtype);
      } else {
        check_width(sizeof(T), dtype);
      }
    }
  }
  static void check_element(DType pointed_to, DType dtype);
  static void check_width(std::size_t bytes, DType dtype);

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
