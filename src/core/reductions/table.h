// What each reduction is. The shape rules, the lowering onto both back ends, and the Python package
// all read this table; docs/architecture.md says how to add a row.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <string_view>

#include "core/reductions/terms.h"
#include "keyfold/options.h"

namespace keyfold {

enum class ResultType : uint8_t {
  Input,     ///< The type of the values.
  Counted,   ///< The same, except that bools give Int64.
  Inexact,   ///< The same, except that bools and integers become Float64 first.
  Position,  ///< Int64.
};

/// How `cumulative` runs a reduction.
enum class Running : uint8_t { Never, Combined, AsLogarithms };

/// result = finish(combine over term(x, center), divided by n if it averages, center)
struct ReductionRule {
  std::string_view name;
  std::string_view alias;
  std::optional<Reduce> center;  ///< A reduction of the same values, which runs first.
  Term term = Term::Value;
  std::optional<Combine> combine;  ///< Absent only where the last value wins.
  bool averages = false;
  Finish finish = Finish::None;
  ResultType result = ResultType::Input;
  double fill = 0;  ///< The default for an empty segment.
  bool takes_complex = false;
  bool takes_weights = false;
  Running running = Running::Never;

  /// Whether it is its `combine` and no more, so that it can start from a scatter's data.
  constexpr bool is_plain() const {
    return term == Term::Value && !averages && finish == Finish::None;
  }
};

/// A value that is not in the enumeration has a rule without a name.
constexpr ReductionRule rule_of(Reduce reduce) {
  switch (reduce) {
    case Reduce::None: return {.name = "none"};
    case Reduce::Sum:
      return {.name = "sum",
              .alias = "add",
              .combine = Combine::Sum,
              .result = ResultType::Counted,
              .takes_complex = true,
              .takes_weights = true,
              .running = Running::Combined};
    case Reduce::Prod:
      return {.name = "prod",
              .alias = "mul",
              .combine = Combine::Prod,
              .fill = 1,
              .takes_complex = true,
              .running = Running::Combined};
    case Reduce::Min: return {.name = "min", .combine = Combine::Min, .running = Running::Combined};
    case Reduce::Max: return {.name = "max", .combine = Combine::Max, .running = Running::Combined};
    case Reduce::Mean:
      return {.name = "mean",
              .combine = Combine::Sum,
              .averages = true,
              .result = ResultType::Inexact,
              .takes_complex = true,
              .takes_weights = true};
    case Reduce::ArgMin:
      return {.name = "argmin",
              .center = Reduce::Min,
              .term = Term::MatchPosition,
              .combine = Combine::Min,
              .result = ResultType::Position,
              .fill = -1};
    case Reduce::ArgMax:
      return {.name = "argmax",
              .center = Reduce::Max,
              .term = Term::MatchPosition,
              .combine = Combine::Min,
              .result = ResultType::Position,
              .fill = -1};
    case Reduce::LogSumExp:
      return {.name = "logsumexp",
              .center = Reduce::Max,
              .term = Term::ShiftedExp,
              .combine = Combine::Sum,
              .finish = Finish::ShiftedLog,
              .result = ResultType::Inexact,
              .fill = -std::numeric_limits<double>::infinity(),
              .running = Running::AsLogarithms};
  }
  return {};
}

/// `segment_var` takes a correction, so it is an operator of its own and has no Reduce.
inline constexpr ReductionRule kVariance = {.name = "var",
                                            .center = Reduce::Mean,
                                            .term = Term::SquaredDeviation,
                                            .combine = Combine::Sum,
                                            .averages = true,
                                            .result = ResultType::Inexact};

inline constexpr auto kReductions = [] {
  constexpr size_t kCount = [] {
    size_t count = 0;
    while (!rule_of(static_cast<Reduce>(count)).name.empty()) ++count;
    return count;
  }();
  std::array<Reduce, kCount> all = {};
  for (size_t index = 0; index < kCount; ++index) all[index] = static_cast<Reduce>(index);
  return all;
}();

/// Which reductions an operator takes.
using TakesReduce = bool (*)(Reduce);
constexpr bool segments_take(Reduce reduce) { return rule_of(reduce).combine.has_value(); }
constexpr bool scatters_take(Reduce reduce) { return rule_of(reduce).is_plain(); }
constexpr bool cumulative_takes(Reduce reduce) { return rule_of(reduce).running != Running::Never; }

/// The error for an unknown name lists only those that the operator takes.
KEYFOLD_API Reduce parse_reduce(std::string_view text, TakesReduce takes);

}  // namespace keyfold
