#include "print/style.h"

#include <atomic>
#include <limits>

#include "core/fail.h"

namespace keyfold {
namespace {

constexpr print::Style kInitial;

// Atomics and no lock, which a child process could inherit in its locked state.
struct {
  std::atomic<int64_t> precision = kInitial.precision;
  std::atomic<int64_t> threshold = kInitial.threshold;
  std::atomic<int64_t> edgeitems = kInitial.edgeitems;
  std::atomic<bool> sci_mode = kInitial.sci_mode;
  std::atomic<int64_t> linewidth = kInitial.linewidth;
} process_style;

thread_local PrintOptions thread_options;

void check_range(const char* argument, std::optional<int64_t> value,
                 int64_t limit = std::numeric_limits<int64_t>::max()) {
  if (value && *value < 0) fail<ValueError>(argument, " is ", *value, "; it must be 0 or more");
  if (value && *value > limit) fail<ValueError>(argument, " is ", *value, "; the limit is ", limit);
}

/// Checks `changes`, and then copies those that are present.
template <class Target>
void apply(const PrintOptions& changes, Target& target) {
  check_range("precision", changes.precision, print::kMaxPrecision);
  check_range("threshold", changes.threshold);
  check_range("edgeitems", changes.edgeitems, print::kMaxShown);
  check_range("linewidth", changes.linewidth);
  if (changes.precision) target.precision = *changes.precision;
  if (changes.threshold) target.threshold = *changes.threshold;
  if (changes.edgeitems) target.edgeitems = *changes.edgeitems;
  if (changes.sci_mode) target.sci_mode = *changes.sci_mode;
  if (changes.linewidth) target.linewidth = *changes.linewidth;
}

}  // namespace

void set_printoptions(const PrintOptions& options) {
  const OperatorName name("set_printoptions");
  apply(options, process_style);
}

PrintScope::PrintScope(const PrintOptions& options) : previous_(thread_options) {
  const OperatorName name("PrintScope");
  apply(options, thread_options);
}

PrintScope::~PrintScope() { thread_options = previous_; }

print::Style print::current_style(const PrintOptions& overrides) {
  Style style = {process_style.precision, process_style.threshold, process_style.edgeitems,
                 process_style.sci_mode, process_style.linewidth};
  apply(thread_options, style);
  apply(overrides, style);
  return style;
}

}  // namespace keyfold
