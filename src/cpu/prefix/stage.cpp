#include "cpu/prefix/stage.h"

#include <cstdlib>

namespace keyfold::cpu {
namespace {

/// A call of a converter or a transposer pays from about this many elements.
constexpr int64_t kShortestRun = 4;

Window transposed(const Window& window) {
  return {window.data, window.column_stride, window.row_stride, window.columns, window.rows};
}

bool is_one_run(const Window& window) {
  return window.row_stride == window.columns * window.column_stride;
}

}  // namespace

Stage::Stage(DType stored, DType accumulator, Direction direction, int64_t bytes, bool zeroed)
    : direction_(direction),
      stored_size_(itemsize(stored)),
      size_(itemsize(accumulator)),
      same_bits_(stored == accumulator ||
                 (is_integer(stored) && is_integer(accumulator) && stored_size_ == size_)),
      convert_(direction == Direction::Read ? converter(stored, accumulator)
                                            : converter(accumulator, stored)),
      transpose_(transposer(size_, direction == Direction::Read)),
      bytes_(bytes),
      memory_(same_bits_ ? bytes : 2 * bytes, zeroed) {}

TileRows Stage::place(const Window& window, int64_t row_bytes) const {
  if (same_bits_ && (window.column_stride == size_ || window.columns == 1)) {
    return {window.data, window.row_stride};
  }
  // A reversed window gets a reversed tile, so that both can be moved by ascending addresses.
  if (window.row_stride < 0) return {memory_.data() + (window.rows - 1) * row_bytes, -row_bytes};
  return {memory_.data(), window.row_stride == 0 && direction_ == Direction::Read ? 0 : row_bytes};
}

TileRows Stage::read(Window window, int64_t row_bytes) {
  const TileRows tile = place(window, row_bytes);
  if (tile.data == window.data) return tile;
  if (tile.stride == 0) {
    if (window.data == repeated_.data && window.column_stride == repeated_.column_stride &&
        window.columns == repeated_.columns) {
      return tile;
    }
    window.rows = 1;
    repeated_ = window;
  }
  move(window, tile);
  return tile;
}

void Stage::move(Window window, TileRows tile) const {
  if (window.row_stride < 0) {
    window.data += (window.rows - 1) * window.row_stride;
    window.row_stride = -window.row_stride;
    tile = {tile.from(window.rows - 1).data, -tile.stride};
  }
  const Window wide = {tile.data, tile.stride, size_, window.rows, window.columns};
  if (is_one_run(window) && is_one_run(wide)) return convert_rows(window, wide);

  if (window.row_stride != stored_size_ || std::min(window.rows, window.columns) < kShortestRun) {
    const bool by_rows = std::abs(window.column_stride) <= window.row_stride
                             ? window.columns >= std::min(window.rows, 4 * kShortestRun)
                             : window.rows < std::min(window.columns, 4 * kShortestRun);
    return by_rows ? convert_rows(window, wide)
                   : convert_rows(transposed(window), transposed(wide));
  }
  if (same_bits_) {
    return transpose_({window.data, window.column_stride}, tile, window.columns, window.rows);
  }
  const Window lines = {memory_.data() + bytes_, window.rows * size_, size_, window.columns,
                        window.rows};
  if (direction_ == Direction::Read) convert_rows(transposed(window), lines);
  transpose_({lines.data, lines.row_stride}, tile, window.columns, window.rows);
  if (direction_ == Direction::Write) convert_rows(transposed(window), lines);
}

void Stage::convert_rows(const Window& stored, const Window& wide) const {
  const Window& from = direction_ == Direction::Read ? stored : wide;
  const Window& to = direction_ == Direction::Read ? wide : stored;
  const int64_t rows = is_one_run(from) && is_one_run(to) ? 1 : from.rows;
  const int64_t length = rows == 1 ? from.rows * from.columns : from.columns;
  for (int64_t row = 0; row < rows; ++row) {
    convert_(from.data + row * from.row_stride, from.column_stride, to.data + row * to.row_stride,
             to.column_stride, length);
  }
}

}  // namespace keyfold::cpu
