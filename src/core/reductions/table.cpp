#include "keyfold/options.h"

#include <array>

#include "core/fail.h"

namespace keyfold {
namespace {

constexpr std::array<std::string_view, 9> kReduceNames = {
    "none", "sum", "prod", "min", "max", "mean", "argmin", "argmax", "logsumexp"};

}  // namespace

std::string_view name(Reduce reduce) {
  const auto index = static_cast<size_t>(reduce);
  return index < kReduceNames.size() ? kReduceNames[index] : "unknown";
}

Reduce parse_reduce(std::string_view text) {
  for (size_t index = 0; index < kReduceNames.size(); ++index) {
    if (kReduceNames[index] == text) return static_cast<Reduce>(index);
  }
  if (text == "add") return Reduce::Sum;
  if (text == "mul") return Reduce::Prod;
  fail<ValueError>("reduce is \"", text,
                   "\"; the reductions are sum (add), prod (mul), min, max, mean, argmin, argmax, "
                   "logsumexp and none");
}

Invalid parse_invalid(std::string_view text) {
  if (text == "raise") return Invalid::Raise;
  if (text == "drop") return Invalid::Drop;
  fail<ValueError>("invalid is \"", text, "\"; use \"raise\" or \"drop\"");
}

}  // namespace keyfold
