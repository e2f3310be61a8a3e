#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "keyfold/export.h"
#include "keyfold/options.h"
#include "keyfold/sparse.h"
#include "keyfold/tensor.h"

namespace keyfold {

/// Changes to how tensors print; what is absent keeps its value. A negative number, a precision
/// above 1074 or edgeitems above 2^28 throws ValueError and changes nothing.
struct PrintOptions {
  std::optional<std::int64_t> precision = {};  ///< Digits after the point; at first 8.
  std::optional<std::int64_t> threshold = {};  ///< More elements are summarised; at first 1000.
  std::optional<std::int64_t> edgeitems = {};  ///< Kept at each end of an axis; at first 3.
  std::optional<bool> sci_mode = {};           ///< Floats get an exponent; at first false.
  std::optional<std::int64_t> linewidth = {};  ///< Where rows wrap; at first 80.
};

/// Sets options for the whole process.
KEYFOLD_API void set_printoptions(const PrintOptions& options);

/// While it lives, these options override the process's, on this thread only.
class KEYFOLD_API PrintScope {
 public:
  explicit PrintScope(const PrintOptions& options);
  ~PrintScope();
  PrintScope(const PrintScope&) = delete;
  PrintScope& operator=(const PrintScope&) = delete;

 private:
  PrintOptions previous_;
};

/// Processes laid out on a grid, with a name for each of its axes.
struct ProcessMesh {
  Shape shape;
  std::vector<std::int64_t> process_ids;  ///< In row-major order.
  std::vector<std::string> dim_names;
};

/// Each process along an axis of the mesh holds the whole tensor.
struct Replicate {};

/// Each holds one part of the axis `dim`.
struct Shard {
  std::int64_t dim = 0;
};

/// Each holds a term, and the tensor is their reduction.
struct Partial {
  Reduce reduce = Reduce::Sum;  ///< Sum, Prod, Min, Max or Mean.
};

using Placement = std::variant<Replicate, Shard, Partial>;

/// What is printed of a tensor that is spread over processes.
struct DistributedTensor {
  Shape shape;
  DType dtype = DType::Float32;
  ProcessMesh mesh;
  std::vector<Placement> placements;  ///< One for each axis of the mesh.
  Tensor global = {};  ///< The whole tensor, gathered and reduced. It may have no storage.
};

/// The tensor in Paddle's layout, whatever the locale. A summary reads only what it shows. Showing
/// more than 2^28 elements throws MemoryError.
KEYFOLD_API std::string to_string(const Tensor& x, std::string_view prefix = "Tensor");
KEYFOLD_API std::string to_string(const COO& x, std::string_view prefix = "Tensor");
KEYFOLD_API std::string to_string(const CSR& x, std::string_view prefix = "Tensor");
KEYFOLD_API std::string to_string(const SelectedRows& x, std::string_view prefix = "Tensor");
KEYFOLD_API std::string to_string(const DistributedTensor& x, std::string_view prefix = "Tensor");

/// These write what `to_string` returns.
KEYFOLD_API std::ostream& operator<<(std::ostream& stream, const Tensor& x);
KEYFOLD_API std::ostream& operator<<(std::ostream& stream, const COO& x);
KEYFOLD_API std::ostream& operator<<(std::ostream& stream, const CSR& x);
KEYFOLD_API std::ostream& operator<<(std::ostream& stream, const SelectedRows& x);
KEYFOLD_API std::ostream& operator<<(std::ostream& stream, const DistributedTensor& x);

}  // namespace keyfold
