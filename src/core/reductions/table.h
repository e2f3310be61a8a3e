// What each reduction is. The shape rules, the lowering onto both back ends, and the Python package
// all read this table; docs/architecture.md says how to add a row.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "core/reductions/terms.h"
#include "keyfold/options.h"

namespace keyfold {

enum class ResultType : uint8_t {
  Input,     ///< The type of the values.
  Counted,   ///< The same, except that bools give Int64.
  Inexact,   ///< The same, except that bools and integers become Float64 first.
  Position,  ///< Int64.
  Count,     ///< Int64.
  Truth,     ///< Bool.
};

/// How `cumulative` runs a reduction.
enum class Running : uint8_t { Never, Combined, AsLogarithms, Latest };

/// result = finish(combine over term(x, center), divided by n if it averages, center)
struct ReductionRule {
  std::string_view name;
  std::string_view alias;
  std::optional<Reduce> center;  ///< A reduction of the same values, which runs first.
  Term term = Term::Value;
  std::optional<Combine> combine;  ///< Absent only where the last value wins.
  bool averages = false;
  bool by_weights = false;  ///< If there are weights, it averages by their sum in place of n.
  Finish finish = Finish::None;
  bool picks = false;  ///< What is combined are positions, and the result is the value there.
  ResultType result = ResultType::Input;
  double fill = 0;             ///< The default for an empty segment.
  bool nan_with_gaps = false;  ///< With `where` or `skipna`, a float result's default is NaN.
  bool takes_complex = false;
  bool takes_weights = false;
  Running running = Running::Never;

  /// Whether it is its `combine` and no more, so that it can start from a scatter's data.
  constexpr bool is_plain() const {
    return term == Term::Value && !averages && finish == Finish::None;
  }
  /// Whether its result is a position, a count or a truth, whatever the values' type.
  constexpr bool is_discrete() const { return result >= ResultType::Position; }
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
    case Reduce::Min:
      return {.name = "min",
              .combine = Combine::Min,
              .nan_with_gaps = true,
              .running = Running::Combined};
    case Reduce::Max:
      return {.name = "max",
              .combine = Combine::Max,
              .nan_with_gaps = true,
              .running = Running::Combined};
    case Reduce::Mean:
      return {.name = "mean",
              .combine = Combine::Sum,
              .averages = true,
              .result = ResultType::Inexact,
              .nan_with_gaps = true,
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
    case Reduce::Count:
      return {.name = "count",
              .term = Term::One,
              .combine = Combine::Sum,
              .result = ResultType::Count,
              .takes_complex = true};
    case Reduce::First:
      return {.name = "first",
              .term = Term::Position,
              .combine = Combine::Min,
              .picks = true,
              .nan_with_gaps = true,
              .takes_complex = true};
    case Reduce::Last:
      return {.name = "last",
              .term = Term::Position,
              .combine = Combine::Max,
              .picks = true,
              .nan_with_gaps = true,
              .takes_complex = true,
              .running = Running::Latest};
    case Reduce::Any:
      return {.name = "any",
              .term = Term::Truth,
              .combine = Combine::Sum,
              .result = ResultType::Truth,
              .takes_complex = true};
    case Reduce::All:
      return {.name = "all",
              .term = Term::Truth,
              .combine = Combine::Min,
              .result = ResultType::Truth,
              .fill = 1,
              .takes_complex = true};
    case Reduce::Average:
      return {.name = "average",
              .combine = Combine::Sum,
              .averages = true,
              .by_weights = true,
              .result = ResultType::Inexact,
              .fill = std::numeric_limits<double>::quiet_NaN(),
              .takes_weights = true};
  }
  return {};
}

/// These two take a correction, so they are operators of their own and have no Reduce.
inline constexpr ReductionRule kVariance = {.name = "var",
                                            .center = Reduce::Mean,
                                            .term = Term::SquaredDeviation,
                                            .combine = Combine::Sum,
                                            .averages = true,
                                            .result = ResultType::Inexact};
inline constexpr ReductionRule kDeviation = {.name = "std",
                                             .center = Reduce::Mean,
                                             .term = Term::SquaredDeviation,
                                             .combine = Combine::Sum,
                                             .averages = true,
                                             .finish = Finish::Root,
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

/// Their names, quoted and with commas.
std::string list_reductions(TakesReduce takes);

/// The error for an unknown name lists only those that the operator takes.
KEYFOLD_API Reduce parse_reduce(std::string_view text, TakesReduce takes);

}  // namespace keyfold
