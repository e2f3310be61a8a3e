// Each operator's call, with the argument names of python/keyfold/jax/_shapes.py.
#include "xla/operators.h"

#include "core/fail.h"
#include "keyfold/keyfold.h"
#include "ops/call.h"
#include "ops/gather.h"
#include "ops/primitives.h"
#include "ops/scan/scan.h"

namespace keyfold::xla {
namespace {

void check_fit(const Tensor& wide, DType narrow) {
  if (narrow != DType::Int32 && narrow != DType::UInt32) return;
  const IdRule range = {.limit = int64_t{1} << 32,
                        .low = narrow == DType::Int32 ? lowest<int32_t>() : 0};
  try {
    backend_for(wide.device())
        .largest_key({wide.reshape({wide.size()}), range, {"", {wide.size()}}});
  } catch (const IndexError&) {
    fail<ValueError>("a result of type ", wide.dtype(), " holds a value that JAX's ", narrow,
                     " cannot hold; turn on jax_enable_x64");
  }
}

/// Puts a result into XLA's memory, unless it is there. Without jax_enable_x64 that may narrow it.
void deliver(const Tensor& result, const Tensor& out) {
  if (result.shape() != out.shape()) {
    fail<ValueError>("the result has the shape ", result.shape(), " but XLA expects ", out.shape());
  }
  if (result.dtype() != out.dtype()) check_fit(result, out.dtype());
  if (result.data() != out.data()) backend_for(out.device()).copy(result, out);
}

/// XLA's result, unless it is narrower than the operator's.
std::optional<Tensor> out_of(const Frame& call) {
  return call.flag("narrows") ? std::nullopt : std::optional(call.result());
}

Reduce reduce_of(const Frame& call) { return parse_reduce(call.text("reduce")); }
Invalid invalid_of(const Frame& call) { return parse_invalid(call.text("invalid")); }

/// The CPU's fastest strategies need a result of their own, which is worth a copy if it is small.
std::optional<Tensor> out_of_fold(const Frame& call) {
  constexpr int64_t kFewestIdsPerCopiedRow = 8;
  const Tensor ids = call.array("ids");
  const bool is_small = ids.size() / kFewestIdsPerCopiedRow >= call.integer("num_segments");
  return is_small && ids.device().kind == DeviceKind::Cpu ? std::nullopt : out_of(call);
}

Tensor run_segment_reduce(const Frame& call) {
  return segment_reduce(
      call.array("x"), call.array("ids"), call.integer("num_segments"), reduce_of(call),
      {call.integer("axis"), call.optional_array("rows"), call.optional_array("weights"),
       call.optional_scalar("fill", "imaginary_fill"), call.optional_dtype("dtype"),
       invalid_of(call), out_of_fold(call), call.flag("skipna"), call.optional_array("mask")});
}

Tensor run_unsorted_segment(const Frame& call) {
  const Reduce reduce = reduce_of(call);
  const auto function = reduce == Reduce::Sum    ? unsorted_segment_sum
                        : reduce == Reduce::Prod ? unsorted_segment_prod
                        : reduce == Reduce::Min  ? unsorted_segment_min
                                                 : unsorted_segment_max;
  return function(call.array("x"), call.array("ids"), call.integer("num_segments"));
}

Tensor run_segment_softmax(const Frame& call) {
  return segment_softmax(call.array("x"), call.array("ids"), call.integer("num_segments"),
                         {call.integer("axis"), invalid_of(call)});
}

template <auto kOperator>
Tensor run_spread(const Frame& call) {
  return kOperator(call.array("x"), call.array("ids"), call.integer("num_segments"),
                   {call.integer("axis"), call.real("correction"), invalid_of(call),
                    call.flag("skipna"), call.optional_array("mask")});
}

Tensor run_sampled_dot(const Frame& call) {
  return sampled_dot(call.array("a"), call.array("b"), call.array("a_rows"), call.array("b_rows"),
                     {invalid_of(call)});
}

Tensor run_scatter_nd(const Frame& call) {
  return scatter_nd(call.array("data"), call.array("indices"), call.array("updates"),
                    reduce_of(call), {invalid_of(call), call.result()});
}

Tensor run_scatter_elements(const Frame& call) {
  return scatter_elements(call.array("data"), call.array("indices"), call.array("updates"),
                          reduce_of(call), {call.integer("axis"), invalid_of(call), call.result()});
}

/// JAX's own scatters, under keyfold.jax.enable(). One row may stand for all data or all updates.
Tensor run_scatter_rows(const Frame& call) {
  const Tensor ids = call.array("ids");
  const Shape split(call.integers("split"));
  const auto spread = [&](const char* name, const Shape& shape) {
    const Tensor array = call.array(name);
    const bool is_row = array.size() == shape[2];
    return is_row ? array.view(shape, {0, 0, itemsize(array.dtype())}) : array.reshape(shape);
  };
  scatter_rows(spread("data", split), ids.reshape({ids.size()}),
               spread("updates", {split[0], ids.size(), split[2]}), reduce_of(call),
               call.result().reshape(split));
  return call.result();
}

Tensor run_gather_nd(const Frame& call) {
  gather_nd_into(call.array("data"), call.array("indices"),
                 {call.integer("batch_dims"), invalid_of(call)}, call.result());
  return call.result();
}

Tensor run_gather_elements(const Frame& call) {
  gather_elements_into(call.array("data"), call.array("indices"),
                       {call.integer("axis"), invalid_of(call)}, call.result());
  return call.result();
}

Tensor run_int_bincount(const Frame& call) {
  return int_bincount(call.array("x"), call.integer("low"), call.integer("high"),
                      call.optional_dtype("dtype"), {invalid_of(call)});
}

Tensor run_bincount(const Frame& call) {
  const int64_t length = call.integer("minlength");
  const auto axis = call.has("axis") ? std::optional(call.integer("axis")) : std::nullopt;
  Tensor counts = bincount(call.array("x"), call.optional_array("weights"), length, {axis});
  const int64_t bins = counts.shape()[(axis.value_or(0) + counts.rank()) % counts.rank()];
  if (bins > length) {
    fail<IndexError>("x holds ", bins - 1, ", but under JAX's transformations there are only ",
                     "minlength=", length, " bins; pass minlength=", bins, " or more");
  }
  return counts;
}

Tensor run_cumulative(const Frame& call) {
  return cumulative(
      call.array("x"), reduce_of(call),
      {call.integer("axis"), call.flag("exclusive"), call.flag("reverse"),
       call.optional_array("segments"), call.optional_array("decay"), call.optional_dtype("dtype"),
       out_of(call), call.optional_array("initial"), std::nullopt, call.flag("skipna")});
}

Tensor run_order(const Frame& call) {
  return Plan(call.array("ids"), call.integer("num_segments"), {Invalid::Drop}).order();
}

Tensor run_take(const Frame& call) {
  return take(call.array("values"), call.array("ids"), call.integer("axis"), call.result());
}

Tensor run_dot(const Frame& call) {
  return dot(call.array("a"), call.array("a_ids"), call.array("b"), call.optional_array("b_ids"),
             parse_dtype(call.text("dtype")));
}

Tensor run_locate(const Frame& call) {
  return locate(call.array("indices"), Shape(call.integers("limits")),
                Shape(call.integers("scales")), Shape(call.integers("position_scales")));
}

Tensor run_to_keys(const Frame& call) {
  const std::string argument(call.text("argument"));
  const IdRule rule =
      key_rule(call.integer("low"), call.integer("limit"), call.flag("wrap"), call.text("invalid"));
  return to_keys(call.array("ids"), rule, argument.c_str(), call.optional_array("among"));
}

/// It only makes XLA compute its other operand.
Tensor run_after(const Frame& call) { return call.array("ids"); }

template <class T>
OneOrEach<T> option(const Frame& call, const char* name) {
  const std::vector<int64_t> each = call.integers(name);
  return std::vector<T>(each.begin(), each.end());
}

void run_scan(const Frame& call) {
  const Program program = Program::deserialize(call.text("program"));
  const int64_t num_states = program.num_states();
  const auto operands = [&](int64_t first, int64_t last) {
    std::vector<Tensor> arrays;
    for (int64_t index = first; index < last; ++index) {
      const DType declared = parse_dtype(call.text(join_text("type_", index).c_str()));
      arrays.push_back(call.operand(index).to(declared));
    }
    return arrays;
  };
  const int64_t first_capture = num_states + program.num_inputs();
  const FusedScan fused(
      program, operands(0, num_states), operands(num_states, first_capture),
      {option<int64_t>(call, "input_axes"), option<bool>(call, "input_reverse"),
       option<int64_t>(call, "output_axes"), option<bool>(call, "output_reverse")},
      operands(first_capture, call.num_operands()));
  std::vector<Tensor> results;
  for (const auto* specs : {&fused.specs().states, &fused.specs().outputs}) {
    for (const Spec& spec : *specs) {
      const Tensor out = call.result(std::ssize(results));
      results.push_back(out.spec() == spec ? out
                                           : Tensor::empty(*spec.shape, spec.dtype, out.device()));
    }
  }
  const auto outputs = results.begin() + num_states;
  fused.run_into({{results.begin(), outputs}, {outputs, results.end()}});
  for (int64_t index = 0; index < std::ssize(results); ++index) {
    deliver(results[index], call.result(index));
  }
}

constexpr std::pair<std::string_view, Tensor (*)(const Frame&)> kOperators[] = {
    {"segment_reduce", run_segment_reduce},
    {"unsorted_segment", run_unsorted_segment},
    {"segment_softmax", run_segment_softmax},
    {"segment_var", run_spread<segment_var>},
    {"segment_std", run_spread<segment_std>},
    {"sampled_dot", run_sampled_dot},
    {"scatter_nd", run_scatter_nd},
    {"scatter_elements", run_scatter_elements},
    {"scatter_rows", run_scatter_rows},
    {"gather_nd", run_gather_nd},
    {"gather_elements", run_gather_elements},
    {"int_bincount", run_int_bincount},
    {"bincount", run_bincount},
    {"cumulative", run_cumulative},
    {"order", run_order},
    {"take", run_take},
    {"dot", run_dot},
    {"locate", run_locate},
    {"to_keys", run_to_keys},
    {"after", run_after},
};

}  // namespace

void run_operator(const Frame& frame) {
  const std::string_view wanted = frame.text("operator");
  if (wanted == "scan") return run_scan(frame);
  for (const auto& [name, run] : kOperators) {
    if (name == wanted) return deliver(run(frame), frame.result());
  }
  fail<ValueError>("this keyfold has no operator ", wanted, "; trace the function again");
}

}  // namespace keyfold::xla
