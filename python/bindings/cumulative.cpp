#include "keyfold/cumulative.h"

#include "invocation.h"

namespace keyfold::python {
namespace {

/// One number goes to the values' device, even if it came as a NumPy scalar.
std::optional<Tensor> to_decay(Invocation& call, nb::handle value, Device device) {
  const std::optional<Tensor> decay = call.optional_array(value, "decay");
  const bool is_number = decay && decay->rank() == 0 && decay->device() == Device{};
  return is_number ? decay->to(device) : decay;
}

nb::object run_cumulative(const char* name, nb::handle x, nb::handle reduce, nb::handle axis,
                          nb::handle exclusive, nb::handle reverse, nb::handle segments,
                          nb::handle decay, nb::handle dtype, nb::handle out) {
  Invocation call(name, x);
  const Tensor values = call.array(x, "x");
  const Reduce reduction = to_reduce(reduce, cumulative_takes);
  const CumulativeOptions options = {.axis = to_integer(axis, "axis"),
                                     .exclusive = to_flag(exclusive, "exclusive"),
                                     .reverse = to_flag(reverse, "reverse"),
                                     .segments = call.optional_indices(segments, "segments"),
                                     .decay = to_decay(call, decay, values.device()),
                                     .dtype = to_optional_dtype(dtype),
                                     .out = call.out(out)};
  return call.run([&] { return cumulative(values, reduction, options); });
}

}  // namespace

void bind_cumulative(nb::module_& module) {
  const auto any = nb::arg().none();
  module.def(
      "cumulative",
      [](nb::handle x, nb::handle reduce, nb::handle axis, nb::handle exclusive, nb::handle reverse,
         nb::handle segments, nb::handle decay, nb::handle dtype, nb::handle out) {
        return run_cumulative("cumulative", x, reduce, axis, exclusive, reverse, segments, decay,
                              dtype, out);
      },
      any, any, any, any, any, any, any, any, any);
  module.def(
      "cumsum",
      [](nb::handle x, nb::handle axis, nb::handle exclusive, nb::handle reverse,
         nb::handle segments, nb::handle decay, nb::handle dtype, nb::handle out) {
        return run_cumulative("cumsum", x, nb::str("sum"), axis, exclusive, reverse, segments,
                              decay, dtype, out);
      },
      any, any, any, any, any, any, any, any);
}

}  // namespace keyfold::python
