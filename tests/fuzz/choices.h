// Turns a fuzzer's bytes into arguments. Numbers are small or absurd, never merely expensive.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "core/arrays/dtypes.h"
#include "core/arrays/layout.h"
#include "keyfold/keyfold.h"

namespace keyfold::fuzz {

class Choices {
 public:
  explicit Choices(std::span<const uint8_t> bytes) : rest_(bytes) {}

  int below(int count) {
    if (rest_.empty()) return 0;
    const int byte = rest_.front();
    rest_ = rest_.subspan(1);
    return byte % count;
  }
  bool flag() { return below(2) == 1; }

  template <class Enum>
  Enum up_to(Enum last) {
    return static_cast<Enum>(below(static_cast<int>(last) + 1));
  }

  int64_t number() {
    constexpr std::array<int64_t, 16> kNumbers = {0,
                                                  1,
                                                  2,
                                                  3,
                                                  4,
                                                  -1,
                                                  -2,
                                                  -3,
                                                  0,
                                                  1,
                                                  2,
                                                  INT64_MAX,
                                                  INT64_MAX - 1,
                                                  INT64_MIN,
                                                  int64_t{1} << 50,
                                                  -(int64_t{1} << 50)};
    return kNumbers[below(kNumbers.size())];
  }

  Shape shape() {
    Shape shape;
    for (int rank = below(4); rank > 0; --rank) shape.push_back((below(4) + 2) % 4);
    return shape;
  }

  /// Each axis is contiguous, reversed or broadcast.
  Tensor tensor(const Shape& shape, DType dtype) {
    const Tensor numbers = Tensor::empty(shape, DType::Int64);
    // As a uint32, -1 would be a valid id that asks for gigabytes.
    const int64_t odd_one = dtype == DType::UInt32 ? number() & 0xffff : number();
    const int step = below(3);
    for (int64_t i = 0; i < numbers.size(); ++i)
      numbers.data<int64_t>()[i] = i == 1 ? odd_one : i * step % 3;
    Tensor result =
        is_float8(dtype) ? reinterpret(numbers.to(DType::UInt8), dtype) : numbers.to(dtype);
    for (int axis = 0; axis < shape.size() && result.size() > 0; ++axis) {
      Strides strides = result.strides();
      const int layout = below(3);
      const int64_t offset = layout == 1 ? strides[axis] * (shape[axis] - 1) : 0;
      strides[axis] *= layout == 0 ? 1 : layout - 2;
      result = result.view(shape, strides, offset);
    }
    return result;
  }

  /// Usually like `model`, so that calls get past the first checks.
  Tensor like(const Spec& model) {
    const Shape dimensions = below(4) == 3 ? shape() : *model.shape;
    return tensor(dimensions, below(4) == 3 ? up_to(DType::Float8E5M2) : model.dtype);
  }
  std::optional<Tensor> maybe_like(const Spec& model) {
    return below(3) == 2 ? std::optional(like(model)) : std::nullopt;
  }

 private:
  std::span<const uint8_t> rest_;
};

void call_operator(Choices& choose);
void load_program(Choices& choose);

}  // namespace keyfold::fuzz
