// Error messages. Each starts with the name of the operator that the user called.
#pragma once

#include <atomic>
#include <locale>
#include <memory>
#include <sstream>
#include <string>

#include "keyfold/error.h"
#include "keyfold/options.h"
#include "keyfold/tensor.h"

namespace keyfold {

/// Names the running operator in this thread's errors. The outermost scope wins, and stands for the
/// user's call.
class KEYFOLD_API OperatorName {
 public:
  using Account = std::shared_ptr<std::atomic<size_t>>;

  /// A worker passes the account of the call that it serves.
  explicit OperatorName(const char* name, Account account = nullptr);
  ~OperatorName();
  OperatorName(const OperatorName&) = delete;
  OperatorName& operator=(const OperatorName&) = delete;

  static const char* current();

  /// How many bytes the call has allocated and not yet freed.
  static Account account();

 private:
  const char* name_;
  mutable Account account_;  ///< Made when it is first needed, which in a small call is never.
};

/// As Python writes them: "(4, None)", "float32", "cuda:0".
KEYFOLD_API std::string text_of(const Shape& shape);
KEYFOLD_API std::string text_of(Device device);

// No stream passes between keyfold's libraries: in a wheel, each has its own copy of libstdc++.
inline void write_part(std::ostream& text, const Shape& shape) { text << text_of(shape); }
inline void write_part(std::ostream& text, Device device) { text << text_of(device); }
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
