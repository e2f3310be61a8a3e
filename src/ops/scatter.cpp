// Scatters and gathers: find each index's key, then fold, assign or gather.
#include "keyfold/scatter.h"

#include "core/arrays/layout.h"
#include "ops/addressing.h"
#include "ops/call.h"
#include "ops/gather.h"
#include "ops/in_memory.h"
#include "ops/plan.h"
#include "ops/primitives.h"
#include "ops/rules.h"
#include "ops/segment_ids.h"
#include "ops/sparse.h"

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

Fold fold_into(const Tensor& out, const Tensor& start, const Tensor& values, Reduce reduce) {
  const Combine combine = scatter_combine(reduce, out.dtype());
  return {.combine = combine,
          .accumulator = accumulator_for(out.dtype(), out.dtype(), combine),
          .values = values,
          .start = start,
          .out = out};
}

/// Finds a job's places in the data's own memory, unless copying the data would cost no more.
template <class Axes>
std::optional<InMemory> locate_if_few(const Backend& backend, const Tensor& data,
                                      const Addressing& addressing, const Axes& axes) {
  constexpr int64_t kCopiesPerLocatedElement = 4;
  const int64_t elements = element_count(addressing.update_shape());
  if (elements >= data.size() / kCopiesPerLocatedElement || !is_aligned(data)) return std::nullopt;
  backend.locate(addressing.keys());  // Its errors show the user's coordinates.
  return locate_in_memory(backend, data, axes());
}

/// Folds a copy of the named rows, and puts them back.
void scatter_in_memory(const Backend& backend, const InMemory& places, const Tensor& updates,
                       Reduce reduce) {
  const Tensor& memory = places.memory;
  const Tensor values =
      arrange(may_overlap(updates, memory) ? clone(updates) : updates, places.update_shape());
  if (reduce == Reduce::None) return backend.assign({values, memory, memory}, places.keys);
  Ids keys = places.keys;
  keys.label.shape = keys.values.shape();
  const SelectedKeys selected = select_keys(keys);
  const Ids named = {selected.keys, keys.rule};
  const Tensor rows =
      backend.allocate({1, selected.keys.size(), memory.shape()[2]}, memory.dtype());
  backend.gather(memory, named, rows);
  backend.fold(fold_into(rows, rows, values, reduce), PlanAccess::groups(selected.plan));
  backend.assign({rows, memory, memory}, named);
}

/// `axes` gives the IndexedAxes, which few calls need.
template <class Axes>
Tensor scatter(const Backend& backend, const Tensor& data, const Tensor& indices,
               const Addressing& addressing, const Axes& axes, const Tensor& updates, Reduce reduce,
               const std::optional<Tensor>& out) {
  const Tensor none;
  const bool in_place = out && same_view(data, *out);
  if (in_place && backend.can_wait() &&
      (may_overlap(indices, data) || may_overlap(updates, data) ||
       !view_as(data, addressing.data_shape()))) {
    if (const auto places = locate_if_few(backend, *out, addressing, axes)) {
      scatter_in_memory(backend, *places, updates, reduce);
      return *out;
    }
  }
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
    Fold fold = fold_into(output.target(), start, values, reduce);
    fold.out_is_new = output.is_new() && !starts_in_result;
    backend.fold(fold, addressing.keys());
  }
  return output.finish();
}

template <class Axes>
void gather(const Backend& backend, const Tensor& data, const Addressing& addressing,
            const Axes& axes, const Tensor& result) {
  if (!view_as(data, addressing.data_shape())) {
    if (const auto places = locate_if_few(backend, data, addressing, axes)) {
      return backend.gather(places->memory, places->keys, arrange(result, places->update_shape()));
    }
  }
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

auto axes_along(const Tensor& indices, int64_t axis) {
  return [&indices, axis] {
    return axes_of_elements(indices, normalize_axis("axis", axis, "data", indices.rank()));
  };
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
  const auto axes = [&] { return axes_of_tuples(indices, 0); };
  return call.speculate([&] {
    return scatter(call.backend(), data, indices, addressing, axes, updates, reduce, options.out);
  });
}

Tensor scatter_elements(const Tensor& data, const Tensor& indices, const Tensor& updates,
                        Reduce reduce, const ScatterElementsOptions& options) {
  const Call call("scatter_elements", "data", data);
  check_scatter_arrays(call, indices, updates, options.out);
  infer::scatter_elements(data.spec(), indices.spec(), updates.spec(), reduce,
                          {options.axis, options.invalid, spec_of(options.out)});
  return call.speculate([&] {
    return scatter(call.backend(), data, indices,
                   address_along(data, indices, options.axis, options.invalid),
                   axes_along(indices, options.axis), updates, reduce, options.out);
  });
}

Tensor scatter_rows(const Tensor& data, const Tensor& ids, const Tensor& updates, Reduce reduce,
                    const Tensor& out) {
  const Call call("scatter_rows", "data", data);
  const Ids keys = flat_ids("ids", ids, rule_for(Invalid::Drop, data.shape()[1]));
  const Tensor none;
  const bool in_place = same_view(data, out);
  const Output output(call.backend(), data.spec(), out, data.shape(),
                      {&ids, &updates, in_place ? &none : &data});
  Fold fold = fold_into(output.target(), data, updates, reduce);
  fold.out_is_new = !in_place;  // A fold with a start expects nothing of a new result's contents.
  call.backend().fold(fold, keys);
  return output.finish();
}

void gather_nd_into(const Tensor& data, const Tensor& indices, const GatherNdOptions& options,
                    const Tensor& out) {
  const Call call("gather_nd", "data", data);
  const auto batch_dims = static_cast<int>(options.batch_dims);
  gather(
      call.backend(), data,
      address_tuples(data.shape(), indices, batch_dims, wrapping_rule(options.invalid)),
      [&] { return axes_of_tuples(indices, batch_dims); }, out);
}

void gather_elements_into(const Tensor& data, const Tensor& indices,
                          const GatherElementsOptions& options, const Tensor& out) {
  const Call call("gather_elements", "data", data);
  gather(call.backend(), data, address_along(data, indices, options.axis, options.invalid),
         axes_along(indices, options.axis), out);
}

Tensor gather_nd(const Tensor& data, const Tensor& indices, const GatherNdOptions& options) {
  const Call call("gather_nd", "data", data);
  call.check("indices", indices);
  const Spec spec = infer::gather_nd(data.spec(), indices.spec(), options);
  return call.speculate([&] {
    Tensor result = call.backend().allocate(*spec.shape, spec.dtype);
    gather_nd_into(data, indices, options, result);
    return result;
  });
}

Tensor gather_elements(const Tensor& data, const Tensor& indices,
                       const GatherElementsOptions& options) {
  const Call call("gather_elements", "data", data);
  call.check("indices", indices);
  const Spec spec = infer::gather_elements(data.spec(), indices.spec(), options);
  return call.speculate([&] {
    Tensor result = call.backend().allocate(*spec.shape, spec.dtype);
    gather_elements_into(data, indices, options, result);
    return result;
  });
}

}  // namespace keyfold
