#include "core/arrays/ids.h"

#include "core/arrays/dtypes.h"
#include "core/arrays/layout.h"

namespace keyfold {

void reject_id(const IdLabel& label, const IdRule& rule, int64_t position, DType dtype,
               const void* host_value) {
  const std::string value = visit_integer(
      dtype, [&]<class Id>() { return std::to_string(*static_cast<const Id*>(host_value)); });
  std::string place;
  for (const int64_t coordinate : unravel(position, label.shape)) {
    place += (place.empty() ? "[" : ", ") + std::to_string(coordinate);
  }
  if (!place.empty()) place += ']';
  const std::string_view advice = rule.offers_drop ? kDropAdvice : "";
  if (rule.limit == highest<int64_t>() && value[0] == '-' && rule.low == 0) {
    fail<IndexError>(label.argument, place, " is ", value, "; it must not be negative", advice);
  }
  fail<IndexError>(label.argument, place, " is ", value, "; it must lie in [",
                   rule.wrap ? -rule.limit : rule.low, ", ", rule.low + rule.limit, ")", advice);
}

}  // namespace keyfold
