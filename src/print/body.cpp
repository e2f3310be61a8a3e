#include "print/body.h"

#include <new>

#include "core/arrays/layout.h"
#include "core/fail.h"
#include "core/runtime/float_mode.h"
#include "print/items.h"

namespace keyfold::print {
namespace {

Shape cut_to_ends(Shape shape, int64_t edgeitems) {
  for (int64_t& length : shape) length = std::min(length, 2 * edgeitems);
  return shape;
}

/// The two ends of each axis of `tensor` that is longer than in `kept`, copied to the CPU.
Tensor read_ends(const Tensor& tensor, const Shape& kept) {
  if (element_count(kept) == 0) return Tensor::empty(kept, tensor.dtype());
  // A cut axis splits in two. Without axes of length 1, kMaxShown elements stay within kMaxRank.
  Shape shape;
  Strides strides;
  const auto add_axis = [&](int64_t length, int64_t stride) {
    if (length == 1) return;
    shape.push_back(length);
    strides.push_back(stride);
  };
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t length = tensor.shape()[axis];
    const int64_t stride = tensor.strides()[axis];
    const int64_t run = kept[axis] < length ? kept[axis] / 2 : length;
    if (run < length) add_axis(2, (length - run) * stride);
    add_axis(run, stride);
  }
  return tensor.view(shape, strides).to(Device{}).reshape(kept);
}

struct Padding {
  int64_t width = 0;
  bool is_signed = false;
};

/// Paddle measures only the ends of each axis, even where it shows the middle too.
Padding measure(const Tensor& shown, const Style& style) {
  const Shape sampled =
      style.edgeitems == 0 ? shown.shape() : cut_to_ends(shown.shape(), style.edgeitems);
  Items sample(read_ends(shown, sampled), style);
  Padding padding;
  for (int64_t position = 0; position < sample.size(); ++position) {
    const Item item = sample.at(position);
    padding.width = std::max(padding.width, std::ssize(item.text));
    padding.is_signed |= item.negative;
  }
  return padding;
}

class BodyWriter {
 public:
  BodyWriter(std::string& text, const Tensor& shown, const Shape& shape, const Style& style)
      : text_(text),
        shown_(shown.shape()),
        shape_(shape),
        linewidth_(style.linewidth),
        padding_(measure(shown, style)),
        items_(shown, style) {
    text_.reserve(text_.size() + items_.size() * (padding_.width + 2));
  }

  /// Writes the next block that spans `axis` and all after it.
  void write_block(int axis, int64_t column) {
    if (axis == shape_.size()) return write_item();
    const bool is_row = axis + 1 == shape_.size();
    const int64_t per_line =
        is_row ? std::max<int64_t>(1, (linewidth_ - column) / (padding_.width + 2)) : 1;
    const bool is_cut = shown_[axis] < shape_[axis];
    text_ += '[';
    for (int64_t slot = 0; slot < shown_[axis] + (is_cut ? 1 : 0); ++slot) {
      if (slot % per_line != 0) {
        text_ += ", ";
      } else if (slot > 0) {
        text_ += ',';
        text_.append(is_row ? 1 : shape_.size() - axis - 1, '\n').append(column + 1, ' ');
      }
      if (is_cut && slot == shown_[axis] / 2) {
        text_ += "...";
      } else {
        write_block(axis + 1, column + 1);
      }
    }
    text_ += ']';
  }

 private:
  void write_item() {
    const Item item = items_.at(next_++);
    int64_t spare = padding_.width - std::ssize(item.text);
    if (spare > 0 && padding_.is_signed && !item.negative) {
      text_ += ' ';
      --spare;
    }
    text_ += item.text;
    if (spare > 0) text_.append(spare, ' ');
  }

  std::string& text_;
  Shape shown_;
  Shape shape_;
  int64_t linewidth_;
  Padding padding_;
  Items items_;
  int64_t next_ = 0;
};

/// How many innermost things a shape shows: elements, or the brackets of an empty axis.
double item_count(const Shape& shape) {
  double count = 1;
  for (int axis = 0; axis < shape.size() && shape[axis] > 0; ++axis) {
    count *= static_cast<double>(shape[axis]);
  }
  return count;
}

}  // namespace

Shape shown_shape(const Shape& shape, const Style& style) {
  const bool summarised = element_count(shape) > style.threshold;
  Shape shown = summarised ? cut_to_ends(shape, style.edgeitems) : shape;
  if (item_count(shown) > kMaxShown) {
    fail<MemoryError>("an array of shape ", shape, " would show more than ", kMaxShown,
                      " items, which is the limit; print a slice, or lower threshold or edgeitems");
  }
  return shown;
}

void append_body(std::string& text, const Excerpt& array, int64_t column, const Style& style) {
  const StandardFloatMode float_mode;
  const Shape shown = shown_shape(array.shape, style);
  if (array.elements.shape() != array.shape && array.elements.shape() != shown) {
    fail<ValueError>("the elements have the shape ", array.elements.shape(), "; it must be ",
                     array.shape);
  }
  try {
    BodyWriter(text, read_ends(array.elements, shown), array.shape, style).write_block(0, column);
  } catch (const std::bad_alloc&) {
    fail<MemoryError>("the text of an array of shape ", array.shape,
                      " does not fit in memory; lower threshold or precision");
  }
}

}  // namespace keyfold::print
