#pragma once

#include <cfenv>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace keyfold {

/// While it lives, this thread rounds to nearest, keeps subnormals and traps nothing.
class StandardFloatMode {
 public:
#ifdef __x86_64__
  // The whole environment takes a hundred times as long to swap as the one register that matters.
  StandardFloatMode() : saved_(_mm_getcsr()) {
    if (differs()) _mm_setcsr(kStandard);
  }
  ~StandardFloatMode() {
    if (differs()) _mm_setcsr(saved_);
  }
#else
  StandardFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~StandardFloatMode() { std::fesetenv(&saved_); }
#endif
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;

 private:
#ifdef __x86_64__
  static constexpr unsigned kStandard = 0x1f80;
  static constexpr unsigned kStatusFlags = 0x3f;
  bool differs() const { return (saved_ & ~kStatusFlags) != kStandard; }
  unsigned saved_;
#else
  std::fenv_t saved_;
#endif
};

}  // namespace keyfold
