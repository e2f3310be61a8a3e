// Each kind of tensor as a header and its bodies.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "print/body.h"

namespace keyfold::print {

/// One array of a COO or CSR tensor.
struct Part {
  std::string_view name;
  Excerpt array;
};

struct KEYFOLD_API Printer {
  std::string_view prefix;
  Style style = current_style();
  bool stop_gradient = true;

  std::string dense(const Excerpt& array) const;

  /// The last part holds the values.
  std::string sparse(const Shape& shape, std::span<const Part> parts) const;
  std::string selected_rows(const Tensor& rows, const Excerpt& values) const;

  /// The elements of `global` may have no storage.
  std::string distributed(const Excerpt& global, DType dtype, Device device,
                          const ProcessMesh& mesh, std::span<const std::string> placements) const;
};

}  // namespace keyfold::print
