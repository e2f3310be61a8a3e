#include "invocation.h"
#include "ops/dot.h"

namespace keyfold::python {
namespace {

Shape to_shape(nb::handle values, const char* argument) {
  Shape shape;
  for (const nb::handle value : values) shape.push_back(to_integer(value, argument));
  return shape;
}

nb::object call_dot(nb::handle a, nb::handle a_ids, nb::handle b, nb::handle b_ids,
                    nb::handle dtype) {
  Invocation call("dot", a);
  const Tensor left = call.array(a, "a");
  const Tensor left_ids = call.indices(a_ids, "a_ids");
  const Tensor right = call.array(b, "b");
  const auto right_ids = call.optional_indices(b_ids, "b_ids");
  const DType accumulator = to_optional_dtype(dtype).value_or(left.dtype());
  return call.run([&] { return dot(left, left_ids, right, right_ids, accumulator); });
}

nb::object call_take(nb::handle values, nb::handle ids, int64_t axis) {
  Invocation call("take", values);
  const Tensor table = call.array(values, "values");
  const Tensor keys = call.indices(ids, "ids");
  return call.run([&] { return take(table, keys, axis); });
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

}  // namespace

void bind_gradients(nb::module_& module) {
  module.def("dot", call_dot, nb::arg("a"), nb::arg("a_ids"), nb::arg("b"), nb::arg("b_ids").none(),
             nb::arg("dtype").none());
  module.def("take", call_take);
  module.def("locate", call_locate);
}

}  // namespace keyfold::python
