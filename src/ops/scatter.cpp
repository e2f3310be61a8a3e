// Scatters and gathers: find each index's key, then fold, assign or gather.
#include "keyfold/scatter.h"

#include "core/arrays/layout.h"
#include "ops/addressing.h"
#include "ops/call.h"
#include "ops/gather.h"
#include "ops/rules.h"
#include "ops/segment_ids.h"

namespace keyfold {
namespace {

IdRule wrapping_rule(Invalid invalid) {
  IdRule rule = rule_for(invalid);
  rule.wrap = true;
  return rule;
}

Combine scatter_combine(Reduce reduce, DType dtype) {
  return dtype == DType::Bool && reduce == Reduce::Sum ? Combine::Max : *rule_of(reduce).combine;
}

Tensor scatter(const Backend& backend, const Tensor& data, const Tensor& indices,
               const Addressing& addressing, const Tensor& updates, Reduce reduce,
               const std::optional<Tensor>& out) {
  const Tensor none;
  const bool in_place = out && same_view(data, *out);
  const Output output(backend, data.spec(), out, addressing.data_shape(),
                      {&indices, &updates, in_place ? &none : &data});
  // Data that must be copied to get three axes may as well be copied into the result.
  const bool starts_in_result = output.is_new() && !view_as(data, addressing.data_shape());
  if (starts_in_result) backend.copy(data, output.target().reshape(data.shape()));
  const Tensor start = starts_in_result ? output.target() : arrange(data, addressing.data_shape());
  const Tensor values = arrange(updates, addressing.update_shape());
  if (reduce == Reduce::None) {
    backend.assign({values, start, output.target()}, addressing.keys());
  } else {
    const Combine combine = scatter_combine(reduce, data.dtype());
    backend.fold({.combine = combine,
                  .accumulator = accumulator_for(data.dtype(), data.dtype(), combine),
                  .values = values,
                  .start = start,
                  .out = output.target(),
                  .out_is_new = output.is_new() && !starts_in_result},
                 addressing.keys());
  }
  return output.finish();
}

void gather(const Backend& backend, const Tensor& data, const Addressing& addressing,
            const Tensor& result) {
  backend.gather(arrange(data, addressing.data_shape()), addressing.keys(),
                 arrange(result, addressing.update_shape()));
}

void check_scatter_arrays(const Call& call, const Tensor& indices, const Tensor& updates,
                          const std::optional<Tensor>& out) {
  call.check("indices", indices);
  call.check("updates", updates);
  call.check_out(out);
}

Addressing address_along(const Tensor& data, const Tensor& indices, int64_t axis, Invalid invalid) {
  return address_elements(data.shape(), indices, normalize_axis("axis", axis, "data", data.rank()),
                          wrapping_rule(invalid), "indices");
}

}  // namespace

Tensor scatter_nd(const Tensor& data, const Tensor& indices, const Tensor& updates, Reduce reduce,
                  const ScatterNdOptions& options) {
  const Call call("scatter_nd", "data", data);
  check_scatter_arrays(call, indices, updates, options.out);
  infer::scatter_nd(data.spec(), indices.spec(), updates.spec(), reduce,
                    {options.invalid, spec_of(options.out)});
  const Addressing addressing =
      address_tuples(data.shape(), indices, 0, wrapping_rule(options.invalid));
  return scatter(call.backend(), data, indices, addressing, updates, reduce, options.out);
}

Tensor scatter_elements(const Tensor& data, const Tensor& indices, const Tensor& updates,
                        Reduce reduce, const ScatterElementsOptions& options) {
  const Call call("scatter_elements", "data", data);
  check_scatter_arrays(call, indices, updates, options.out);
  infer::scatter_elements(data.spec(), indices.spec(), updates.spec(), reduce,
                          {options.axis, options.invalid, spec_of(options.out)});
  return scatter(call.backend(), data, indices,
                 address_along(data, indices, options.axis, options.invalid), updates, reduce,
                 options.out);
}

void gather_nd_into(const Tensor& data, const Tensor& indices, const GatherNdOptions& options,
                    const Tensor& out) {
  const Call call("gather_nd", "data", data);
  const auto batch_dims = static_cast<int>(options.batch_dims);
  gather(call.backend(), data,
         address_tuples(data.shape(), indices, batch_dims, wrapping_rule(options.invalid)), out);
}

void gather_elements_into(const Tensor& data, const Tensor& indices,
                          const GatherElementsOptions& options, const Tensor& out) {
  const Call call("gather_elements", "data", data);
  gather(call.backend(), data, address_along(data, indices, options.axis, options.invalid), out);
}

Tensor gather_nd(const Tensor& data, const Tensor& indices, const GatherNdOptions& options) {
  const Call call("gather_nd", "data", data);
  call.check("indices", indices);
  const Spec spec = infer::gather_nd(data.spec(), indices.spec(), options);
  Tensor result = call.backend().allocate(*spec.shape, spec.dtype);
  gather_nd_into(data, indices, options, result);
  return result;
}

Tensor gather_elements(const Tensor& data, const Tensor& indices,
                       const GatherElementsOptions& options) {
  const Call call("gather_elements", "data", data);
  call.check("indices", indices);
  const Spec spec = infer::gather_elements(data.spec(), indices.spec(), options);
  Tensor result = call.backend().allocate(*spec.shape, spec.dtype);
  gather_elements_into(data, indices, options, result);
  return result;
}

}  // namespace keyfold
