#include "ops/primitives.h"
#include "function.h"
#include "invocation.h"
#include "tensor.h"

namespace keyfold::python {
namespace {

nb::object call_dot(nb::handle a, nb::handle a_ids, nb::handle b, nb::handle b_ids,
                    nb::handle dtype) {
  Invocation call("dot", a);
  const Tensor left = call.array(a, "a");
  const Tensor left_ids = call.indices(a_ids, "a_ids");
  const Tensor right = call.array(b, "b");
  const auto right_ids = call.optional_indices(b_ids, "b_ids");
  const DType accumulator = to_dtype(dtype, "dtype");
  return call.run([&] { return dot(left, left_ids, right, right_ids, accumulator); });
}

nb::object call_take(nb::handle values, nb::handle ids, nb::handle axis) {
  Invocation call("take", values);
  const Tensor table = call.array(values, "values");
  const Tensor keys = call.indices(ids, "ids");
  const int64_t along = to_integer(axis, "axis");
  return call.run([&] { return take(table, keys, along); });
}

nb::object call_locate(nb::handle indices, nb::handle limits, nb::handle scales,
                       nb::handle position_scales) {
  Invocation call("locate", indices);
  const Tensor tuples = call.indices(indices, "indices");
  const Shape sizes = to_shape(limits, "limits");
  const Shape by_entry = to_shape(scales, "scales");
  const Shape by_position = to_shape(position_scales, "position_scales");
  return call.run([&] { return locate(tuples, sizes, by_entry, by_position); });
}

nb::object call_to_keys(nb::handle ids, nb::handle low, nb::handle limit, nb::handle wrap,
                        nb::handle invalid, nb::handle among, nb::handle where,
                        nb::handle argument) {
  Invocation call(to_text(where, "where").data(), ids);
  const char* name = to_text(argument, "argument").data();
  const Tensor given = call.indices(ids, name);
  const auto others = call.optional_indices(among, "among");
  const IdRule rule = key_rule(to_integer(low, "low"), to_integer(limit, "limit"),
                               to_flag(wrap, "wrap"), to_text(invalid, "invalid"));
  return call.run([&] { return to_keys(given, rule, name, others); });
}

}  // namespace

void bind_primitives(nb::module_& module) {
  bind_function(module, "dot", call_dot);
  bind_function(module, "take", call_take);
  bind_function(module, "locate", call_locate);
  bind_function(module, "to_keys", call_to_keys);
}

}  // namespace keyfold::python
