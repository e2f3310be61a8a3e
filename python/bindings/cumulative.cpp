#include "keyfold/cumulative.h"

#include "function.h"
#include "segment_ids.h"

namespace keyfold::python {
namespace {

/// One number goes to the values' device, even if it came as a NumPy scalar.
std::optional<Tensor> array_or_number(Invocation& call, nb::handle value, const char* argument,
                                      Device device) {
  const std::optional<Tensor> array = call.optional_array(value, argument);
  const bool is_number = array && array->rank() == 0 && array->device() == Device{};
  return is_number ? array->to(device) : array;
}

nb::object run(const char* name, Arg x, Arg reduce, Arg axis, Arg exclusive, Arg reverse,
               Arg segments, Arg decay, Arg dtype, Arg out, Arg initial, Arg by, Arg skipna) {
  Invocation call(name, x);
  const Tensor values = call.array(x, "x");
  const Reduce reduction = to_reduce(reduce, cumulative_takes);
  const CumulativeOptions options = {
      .axis = to_integer(axis, "axis"),
      .exclusive = to_flag(exclusive, "exclusive"),
      .reverse = to_flag(reverse, "reverse"),
      .segments = call.optional_indices(segments, "segments"),
      .decay = array_or_number(call, decay, "decay", values.device()),
      .dtype = to_optional_dtype(dtype),
      .out = call.out(out),
      .initial = array_or_number(call, initial, "initial", values.device()),
      .by = by.is_none() ? std::nullopt : std::optional(to_segment_ids(call, by, "by")),
      .skipna = to_flag(skipna, "skipna")};
  return call.run([&] { return cumulative(values, reduction, options); });
}

nb::object run_any(Arg x, Arg reduce, Arg axis, Arg exclusive, Arg reverse, Arg segments, Arg decay,
                   Arg dtype, Arg out, Arg initial, Arg by, Arg skipna) {
  return run("cumulative", x, reduce, axis, exclusive, reverse, segments, decay, dtype, out,
             initial, by, skipna);
}

nb::object run_sum(Arg x, Arg axis, Arg exclusive, Arg reverse, Arg segments, Arg decay, Arg dtype,
                   Arg out, Arg initial, Arg by, Arg skipna) {
  return run("cumsum", x, nb::str("sum"), axis, exclusive, reverse, segments, decay, dtype, out,
             initial, by, skipna);
}

}  // namespace

void bind_cumulative(nb::module_& module) {
  bind_function(module, "cumulative", run_any);
  bind_function(module, "cumsum", run_sum);
}

}  // namespace keyfold::python
