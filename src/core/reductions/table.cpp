#include "core/reductions/table.h"

#include "core/fail.h"

namespace keyfold {
namespace {

/// Whether the kernels can do all that a rule says. They would skip the rest without a word.
constexpr bool can_run(const ReductionRule& rule) {
  const auto takes_center = []<class Function>(Function) { return TakesCenter<Function>; };
  const bool matches = rule.term == Term::MatchPosition;
  const bool needs_center =
      matches || visit_term(rule.term, takes_center) || visit_finish(rule.finish, takes_center);
  if (needs_center != rule.center.has_value()) return false;
  if (rule.center && rule_of(*rule.center).center) return false;
  if (rule.takes_weights && rule.combine != Combine::Sum) return false;
  if (rule.running == Running::Combined && !rule.is_plain()) return false;
  if (matches != (rule.result == ResultType::Position)) return false;
  if (rule.picks != (rule.term == Term::Position)) return false;
  if (rule.by_weights && (!rule.averages || !rule.takes_weights || rule.takes_complex))
    return false;
  if (is_mark(rule.term)) {
    if (matches && (rule.combine != Combine::Min || rule.takes_complex)) return false;
    return rule.picks != rule.is_discrete() && !rule.takes_weights && !rule.averages &&
           rule.finish == Finish::None;
  }
  if (rule.term != Term::Value || rule.finish != Finish::None) {
    if (rule.takes_complex || rule.takes_weights) return false;
  }
  return rule.is_plain() || (rule.combine == Combine::Sum && rule.result == ResultType::Inexact);
}

static_assert(can_run(kVariance) && can_run(kDeviation) &&
                  std::all_of(kReductions.begin(), kReductions.end(),
                              [](Reduce each) { return can_run(rule_of(each)); }),
              "a row of the table asks for what the kernels do not do");

}  // namespace

std::string_view name(Reduce reduce) {
  const std::string_view found = rule_of(reduce).name;
  return found.empty() ? "unknown" : found;
}

std::string list_reductions(TakesReduce takes) {
  std::string names;
  for (const Reduce each : kReductions) {
    if (takes(each)) names += join_text(names.empty() ? "" : ", ", each);
  }
  return names;
}

Reduce parse_reduce(std::string_view text, TakesReduce takes) {
  for (const Reduce each : kReductions) {
    const ReductionRule rule = rule_of(each);
    if (text == rule.name || (text == rule.alias && !text.empty())) return each;
  }

  fail<ValueError>("reduce is \"", text, "\"; the reductions are ", list_reductions(takes));
}

Reduce parse_reduce(std::string_view text) {
  return parse_reduce(text, [](Reduce) { return true; });
}

Invalid parse_invalid(std::string_view text) {
  if (text == "raise") return Invalid::Raise;
  if (text == "drop") return Invalid::Drop;
  fail<ValueError>("invalid is \"", text, "\"; use \"raise\" or \"drop\"");
}

}  // namespace keyfold
