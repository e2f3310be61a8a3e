// The bracketed elements of one array.
#pragma once

#include <string>

#include "print/style.h"

namespace keyfold::print {

/// An array, or just the part of it that is shown.
struct Excerpt {
  Tensor elements;  ///< Shaped `shape`, or `shown_shape(shape, style)`. On any device.
  Shape shape = elements.shape();
};

/// `shape`, with each axis that a summary shortens cut to its two ends. Throws MemoryError if more
/// than kMaxShown items remain.
KEYFOLD_API Shape shown_shape(const Shape& shape, const Style& style);

/// Appends the body whose opening bracket stands at `column`.
void append_body(std::string& text, const Excerpt& array, int64_t column, const Style& style);

}  // namespace keyfold::print
