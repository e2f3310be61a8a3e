#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>

#include "keyfold/dtype.h"
#include "keyfold/export.h"

namespace keyfold {

inline constexpr int kMaxRank = 32;

/// One number for each axis, stored in place. Growing past kMaxRank throws ValueError.
class KEYFOLD_API Shape {
 public:
  // Entries past size() are never read, so they are neither cleared nor copied.
  Shape() {}  // NOLINT(modernize-use-equals-default)
  Shape(std::initializer_list<std::int64_t> values) { append({values.begin(), values.size()}); }
  explicit Shape(std::span<const std::int64_t> values) { append(values); }
  Shape(const Shape& other) { *this = other; }
  Shape& operator=(const Shape& other) {  // NOLINT(bugprone-unhandled-self-assignment)
    size_ = other.size_;
    for (int axis = 0; axis < size_; ++axis) values_[axis] = other.values_[axis];
    return *this;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::int64_t* begin() { return values_.data(); }
  std::int64_t* end() { return begin() + size_; }
  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return begin() + size_; }
  std::int64_t& operator[](int axis) { return values_[axis]; }
  std::int64_t operator[](int axis) const { return values_[axis]; }
  std::int64_t back() const { return values_[size_ - 1]; }

  void push_back(std::int64_t value) {
    if (size_ == kMaxRank) refuse_rank();
    values_[size_++] = value;
  }
  Shape& append(std::span<const std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
    return *this;
  }

  /// The entries of axes [first, last).
  Shape slice(int first, int last) const {
    return Shape(std::span<const std::int64_t>(begin() + first, begin() + last));
  }

  friend bool operator==(const Shape& a, const Shape& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  [[noreturn]] static void refuse_rank();

  int size_ = 0;
  std::array<std::int64_t, kMaxRank> values_;
};

/// The distance between neighbours along each axis, in bytes. Zero and negative strides work.
using Strides = Shape;

/// A dimension of a Spec that is not known.
inline constexpr std::int64_t kUnknown = -1;

/// What is known of a tensor without its data. No shape means that the rank is unknown.
///
/// Each operator has a function of the same name in `keyfold::infer`, which takes Specs. It returns
/// all that they tell of the result, and throws the operator's TypeError or ValueError if no
/// tensors of those Specs would do.
struct Spec {
  std::optional<Shape> shape;
  DType dtype = DType::Float32;

  friend bool operator==(const Spec&, const Spec&) = default;
};

}  // namespace keyfold
