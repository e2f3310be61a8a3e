#include "cpu/prefix/strips.h"

#include <cstdlib>

#include "core/arrays/layout.h"

namespace keyfold::cpu {
namespace {

/// A tile's packs: a whole block of one pack, which is half of a common first-level cache.
constexpr int64_t kTilePacks = kBlock;
/// Strips of interleaved columns: wide enough to prefetch, narrow enough to keep their levels
/// cached.
constexpr int64_t kWidestPacks = 128;
constexpr int64_t kNarrowestPacks = 16;
/// A sweep goes down one pack after another, which prefetches well only if the rows are few.
constexpr int64_t kPrefetchedRows = 8;
/// A square tile, where the input is laid out across the output.
constexpr int64_t kSquarePacks = 4;
/// From here on, one row after another reads faster than a pack of rows side by side.
constexpr int64_t kLongRow = 64 * kBlock;

bool is_interleaved(const Tensor& tensor, int column_axis) {
  return std::abs(tensor.strides()[column_axis]) < std::abs(tensor.strides().back());
}

}  // namespace

Strips::Strips(const Prefix& prefix, int workers)
    : prefix_(prefix),
      length_(prefix.x.shape().back()),
      lanes_(kPackBytes / itemsize(prefix.accumulator)),
      column_axis_(choose_column_axis()),
      width_(choose_width(workers)),
      tile_rows_(choose_tile_rows()),
      grid_(prefix.x.shape().slice(0, prefix.x.rank() - 1)) {
  grid_[column_axis_] = ceil_div(grid_[column_axis_], width_);
  count_ = element_count(grid_);
}

/// The finest axis, unless neither it nor its blocks fill the lanes and a coarser one does.
int Strips::choose_column_axis() const {
  const int finest = prefix_.x.rank() - 2;
  if (length_ > kFewestBlocks * kBlock) return finest;
  for (int axis = finest; axis >= 0; --axis) {
    if (prefix_.x.shape()[axis] >= lanes_) return axis;
  }
  return finest;
}

int64_t Strips::choose_width(int workers) const {
  const int64_t columns = prefix_.x.shape()[column_axis_];
  const bool x_interleaved = is_interleaved(prefix_.x, column_axis_);
  const bool out_interleaved = is_interleaved(prefix_.out, column_axis_);
  const int64_t all_packs = ceil_div(columns, lanes_);
  int64_t packs = kSquarePacks;
  if (x_interleaved && out_interleaved) {
    // Workers that share out columns read the input once; those that share out rows, nearly twice.
    const int64_t others = prefix_.x.size() / length_ / columns;
    const int64_t split = std::min(ceil_div(workers, others), all_packs / kNarrowestPacks);
    const int64_t fewest = std::max<int64_t>(split, 1);
    packs = ceil_div(all_packs, ceil_div(all_packs, fewest * kWidestPacks) * fewest);
  } else if (!x_interleaved && !out_interleaved) {
    if (length_ >= kLongRow || (columns < lanes_ && length_ > kFewestBlocks * kBlock)) return 1;
    packs = std::clamp<int64_t>(kTilePacks / length_, 1, kNarrowestPacks);
  }
  return std::min(columns, packs * lanes_);
}

int64_t Strips::choose_tile_rows() const {
  const int64_t rows = std::min(length_, kTilePacks / ceil_div(width_, lanes_));
  const bool is_wide = width_ > 2 * lanes_ && is_interleaved(prefix_.x, column_axis_) &&
                       is_interleaved(prefix_.out, column_axis_);
  return is_wide ? std::min(rows, kPrefetchedRows) : rows;
}

Strip Strips::operator[](int64_t index) const {
  Shape at = unravel(index, grid_);
  at[column_axis_] *= width_;
  const int64_t columns = std::min(width_, prefix_.x.shape()[column_axis_] - at[column_axis_]);
  const auto window = [&](const Tensor& tensor) {
    if (!tensor.has_storage()) return Window{};
    auto* data = tensor.data<std::byte>();
    for (int axis = 0; axis < at.size(); ++axis) data += at[axis] * tensor.strides()[axis];
    return Window{data, tensor.strides().back(), tensor.strides()[column_axis_], length_, columns};
  };
  return {window(prefix_.x), window(prefix_.decay), window(prefix_.out), window(prefix_.initial)};
}

}  // namespace keyfold::cpu
