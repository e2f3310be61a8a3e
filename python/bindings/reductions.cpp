// The table of reductions, and its arithmetic for keyfold.distributed.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "core/reductions/table.h"
#include "function.h"
#include "invocation.h"
#include "ops/primitives.h"

namespace keyfold::python {
namespace {

/// The plain reduction that combines as `rule` does.
std::optional<std::string_view> combine_name(const ReductionRule& rule) {
  for (const Reduce each : kReductions) {
    const ReductionRule plain = rule_of(each);
    if (rule.combine && plain.is_plain() && plain.combine == rule.combine) return plain.name;
  }
  return std::nullopt;
}

/// The fields of keyfold._reductions.Reduction.
nb::dict describe(const ReductionRule& rule) {
  nb::dict row;
  row["name"] = rule.name;
  row["alias"] = rule.alias;
  row["center"] = rule.center ? std::optional(name(*rule.center)) : std::nullopt;
  row["has_term"] = rule.term != Term::Value;
  row["combine"] = combine_name(rule);
  row["averages"] = rule.averages;
  row["by_weights"] = rule.by_weights;
  row["picks"] = rule.picks;
  row["is_discrete"] = rule.is_discrete();
  row["has_finish"] = rule.finish != Finish::None;
  row["is_inexact"] = rule.result == ResultType::Inexact;
  row["gives_positions"] = rule.result == ResultType::Position;
  row["runs"] = rule.running != Running::Never;
  return row;
}

template <bool kIsTerm>
nb::object evaluate_stage(nb::handle reduce, nb::handle x, nb::handle center) {
  Invocation call("evaluate_each", x);
  const ReductionRule rule = rule_of(to_reduce(reduce));
  const Tensor values = call.array(x, "x");
  const auto centers = rule.center ? std::optional(call.array(center, "center")) : std::nullopt;
  return call.run([&] {
    return kIsTerm ? evaluate_each(rule.term, Finish::None, values, centers)
                   : evaluate_each(Term::Value, rule.finish, values, centers);
  });
}

}  // namespace

void bind_reductions(nb::module_& module) {
  nb::list rows;
  for (const Reduce each : kReductions) rows.append(describe(rule_of(each)));
  module.attr("reductions") = rows;
  module.attr("block") = kBlock;
  bind_function(module, "evaluate_term", evaluate_stage<true>);
  bind_function(module, "evaluate_finish", evaluate_stage<false>);
}

}  // namespace keyfold::python
