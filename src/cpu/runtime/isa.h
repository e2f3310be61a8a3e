// The choice of instruction set. It is keyfold's own, so other users of Highway keep theirs.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace keyfold::cpu {

/// Those that this build and this processor share, best first.
std::vector<std::string> supported_isas();
std::string current_isa();

void select_isa(std::string_view name);

size_t dispatch_index();

}  // namespace keyfold::cpu

/// Lists a function's builds. HWY_EXPORT's list would need Highway's shared library at run time.
#define KEYFOLD_BUILDS(function)                                             \
  constexpr decltype(&HWY_STATIC_DISPATCH(function)) function##_builds[] = { \
      nullptr, HWY_CHOOSE_TARGET_LIST(function), HWY_CHOOSE_FALLBACK(function)}

/// The current instruction set's build of a function named in KEYFOLD_BUILDS.
#define KEYFOLD_DISPATCH(function) (function##_builds[::keyfold::cpu::dispatch_index()])
