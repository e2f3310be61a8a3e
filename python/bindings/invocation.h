// One call from Python: its arguments in C++'s types, and its result in the caller's.
#pragma once

#include <optional>
#include <string_view>

#include "bindings.h"
#include "core/fail.h"
#include "core/portable.h"
#include "core/reductions/table.h"
#include "gpu_scope.h"
#include "keyfold/tensor.h"

namespace keyfold::python {

using Arg = nb::handle;

/// The package hands in keyfold._arrays, whose functions deal with other libraries' arrays.
void set_array_helpers(nb::handle helpers);

/// False for a list or a number.
bool is_library_array(nb::handle value);

/// As Python writes it: "list", "numpy.float32".
std::string type_name_of(nb::handle value);

/// Each of these names `argument` in the TypeError for a value of the wrong kind.
int64_t to_integer(nb::handle value, const char* argument);
std::optional<int64_t> to_optional_integer(nb::handle value, const char* argument);
double to_real(nb::handle value, const char* argument);
bool to_flag(nb::handle value, const char* argument);
std::string_view to_text(nb::handle value, const char* argument);
std::optional<Scalar> to_optional_scalar(nb::handle value, const char* argument);
std::optional<DType> to_optional_dtype(nb::handle value, const char* argument = "dtype");
inline Reduce to_reduce(nb::handle value) { return parse_reduce(to_text(value, "reduce")); }
inline Reduce to_reduce(nb::handle value, TakesReduce takes) {
  return parse_reduce(to_text(value, "reduce"), takes);
}
inline Invalid to_invalid(nb::handle value) { return parse_invalid(to_text(value, "invalid")); }

/// Bindings take handles and convert them here, so that every error names operator and argument.
class Invocation {
 public:
  /// The result takes the kind of `first`, and GPU work takes the stream and memory of its library.
  Invocation(const char* operator_name, nb::handle first);

  Tensor array(nb::handle value, const char* argument);
  std::optional<Tensor> optional_array(nb::handle value, const char* argument);

  /// The same, except that an empty list holds integers.
  Tensor indices(nb::handle value, const char* argument);
  std::optional<Tensor> optional_indices(nb::handle value, const char* argument);

  /// Makes `result` return `value` itself, unless that is None.
  std::optional<Tensor> out(nb::handle value);

  /// Calls f() without the GIL.
  template <class F>
  static auto unlocked(F f) {
    const nb::gil_scoped_release released;
    return f();
  }

  nb::object result(const Tensor& tensor) const;

  template <class F>
  nb::object run(F f) const {
    return result(unlocked(f));
  }

 private:
  Tensor adopt(nb::handle value, const char* argument, bool holds_indices);

  OperatorName name_;
  nb::handle first_;
  nb::handle out_;
  nb::object stream_ = nb::none();
  std::optional<GpuScope> gpu_scope_;
  std::optional<Device> device_;  ///< The first array's, to which lists are moved.
};

}  // namespace keyfold::python
