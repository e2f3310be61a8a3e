// Error messages. Each starts with the name of the operator that the user called.
#pragma once

#include <locale>
#include <sstream>
#include <string>

#include "keyfold/error.h"
#include "keyfold/options.h"
#include "keyfold/tensor.h"

namespace keyfold {

/// Names the running operator in this thread's errors. The outermost scope wins.
class KEYFOLD_API OperatorName {
 public:
  explicit OperatorName(const char* name);
  ~OperatorName();
  OperatorName(const OperatorName&) = delete;
  OperatorName& operator=(const OperatorName&) = delete;

  static const char* current();

 private:
  bool outermost_;
};

/// As Python writes them: "(4, None)", "float32", "cuda:0".
KEYFOLD_API void write_part(std::ostream& text, const Shape& shape);
KEYFOLD_API void write_part(std::ostream& text, Device device);
inline void write_part(std::ostream& text, DType dtype) { text << name(dtype); }
inline void write_part(std::ostream& text, Reduce reduce) { text << '"' << name(reduce) << '"'; }
template <class T>
void write_part(std::ostream& text, const T& part) {
  text << part;
}

template <class... Parts>
std::string join_text(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (write_part(text, parts), ...);
  return text.str();
}

/// Throws E with the parts joined. Say which argument, what came and what would work.
template <class E, class... Parts>
[[noreturn]] __attribute__((noinline, cold)) void fail(Parts... parts) {
  throw E(join_text(OperatorName::current(), ": ", parts...));
}

}  // namespace keyfold
