// Whole-tensor copies and fills.
#include <cstdlib>

#include "core/arrays/layout.h"
#include "cpu/rows/convert.h"
#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

constexpr int64_t kPiece = 16 << 10;
constexpr int64_t kTransposeTile = 32;

struct Axis {
  int64_t length = 1;
  int64_t from_stride = 0;
  int64_t to_stride = 0;
};

/// The axes from the finest in `to` to the coarsest, merged wherever both sides are evenly spaced.
std::vector<Axis> merged_axes(const Tensor& from, const Tensor& to) {
  std::vector<Axis> axes;
  for (int axis = 0; axis < to.rank(); ++axis) {
    const int64_t length = to.shape()[axis];
    if (length > 1) axes.push_back({length, from.strides()[axis], to.strides()[axis]});
  }
  std::sort(axes.begin(), axes.end(), [](const Axis& a, const Axis& b) {
    return std::abs(a.to_stride) < std::abs(b.to_stride);
  });
  std::vector<Axis> merged;
  for (const Axis& axis : axes) {
    if (!merged.empty() && axis.from_stride == merged.back().from_stride * merged.back().length &&
        axis.to_stride == merged.back().to_stride * merged.back().length) {
      merged.back().length *= axis.length;
    } else {
      merged.push_back(axis);
    }
  }
  if (merged.size() < 2) merged.resize(2);
  return merged;
}

}  // namespace

void copy(const Tensor& from, const Tensor& to) {
  if (to.size() == 0 || same_view(from, to)) return;
  const Converter run = converter(from.dtype(), to.dtype());
  const int workers = workers_for(to.size() * itemsize(to.dtype()), tuning::kCopiedBytesPerWorker);
  if (workers == 1 && from.is_contiguous() && to.is_contiguous()) {
    return run(from.data(), itemsize(from.dtype()), to.data(), itemsize(to.dtype()), to.size());
  }

  // Work in tiles over the finest axis of each side, so that a transpose uses whole cache lines.
  std::vector<Axis> axes = merged_axes(from, to);
  std::iter_swap(axes.begin() + 1,
                 std::min_element(axes.begin() + 1, axes.end(), [](const Axis& a, const Axis& b) {
                   return std::abs(a.from_stride) < std::abs(b.from_stride);
                 }));
  const Axis across = axes[0];
  const Axis down = axes[1];
  const bool transposing =
      down.from_stride != 0 && std::abs(down.from_stride) < std::abs(across.from_stride);
  const int64_t width = std::min(across.length, transposing ? kTransposeTile : kPiece);
  const int64_t height = kPiece / width;
  const int64_t tiles_across = ceil_div(across.length, width);
  const int64_t tiles_down = ceil_div(down.length, height);
  const int64_t tiles = to.size() / across.length / down.length * tiles_across * tiles_down;

  parallel_ranges(workers, tiles, [&](int, int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t column = tile % tiles_across * width;
      const int64_t row = tile / tiles_across % tiles_down * height;
      const std::byte* source = from.data<std::byte>() + column * across.from_stride;
      std::byte* target = to.data<std::byte>() + column * across.to_stride;
      int64_t rest = tile / tiles_across / tiles_down;
      for (size_t axis = 2; axis < axes.size(); rest /= axes[axis++].length) {
        source += rest % axes[axis].length * axes[axis].from_stride;
        target += rest % axes[axis].length * axes[axis].to_stride;
      }
      for (int64_t r = row; r < std::min(row + height, down.length); ++r) {
        run(source + r * down.from_stride, across.from_stride, target + r * down.to_stride,
            across.to_stride, std::min(width, across.length - column));
      }
    }
  });
}

void fill(const Tensor& to, const Element& value) {
  if (to.size() == 0) return;
  if (value.is_zero() && to.is_contiguous()) {
    const int64_t bytes = to.size() * itemsize(to.dtype());
    parallel_ranges(workers_for(bytes, tuning::kCopiedBytesPerWorker), bytes,
                    [&](int, int64_t begin, int64_t end) {
                      memset(to.data<std::byte>() + begin, 0, end - begin);
                    });
    return;
  }
  Strides broadcast = to.shape();
  std::fill(broadcast.begin(), broadcast.end(), 0);
  copy(Tensor::borrow(value.bytes.data(), to.shape(), to.dtype(), {.strides = broadcast}), to);
}

}  // namespace keyfold::cpu
