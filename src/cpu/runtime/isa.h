// The choice of instruction set. It is keyfold's own, so other users of Highway keep theirs.
#pragma once

#include <cstddef>
#include <iterator>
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

/// The current instruction set's build of a function named in HWY_EXPORT. Use this, never
/// HWY_DYNAMIC_DISPATCH.
#define KEYFOLD_DISPATCH(function)                               \
  (HWY_DISPATCH_TABLE(                                           \
      function)[std::size(HWY_DISPATCH_TABLE(function)) == 1 ? 0 \
                                                             : ::keyfold::cpu::dispatch_index()])
