#include "cpu/runtime/isa.h"

#include <hwy/targets.h>

#include <atomic>
#include <cstdlib>

#include "core/fail.h"

namespace keyfold::cpu {
namespace {

std::atomic<int64_t> chosen_target = 0;

std::string name_of(int64_t target) {
  if (target == HWY_AVX3) return "avx512";
  if (target == HWY_AVX2) return "avx2";
  return target == HWY_NEON ? "neon" : "baseline";
}

bool is_supported([[maybe_unused]] int64_t target) {
#if HWY_ARCH_X86
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  if (target == HWY_AVX2) return has_avx2;
  if (target == HWY_AVX3) {
    return has_avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd");
  }
#endif
  return true;
}

/// Highway gives better targets lower bits.
std::vector<int64_t> supported_targets() {
  std::vector<int64_t> targets;
  for (int64_t bits = HWY_TARGETS; bits != 0; bits &= bits - 1) {
    if (is_supported(bits & -bits)) targets.push_back(bits & -bits);
  }
  return targets;
}

int64_t target_named(std::string_view name) {
  std::string names;
  for (const int64_t target : supported_targets()) {
    if (name_of(target) == name) return target;
    names += (names.empty() ? "" : ", ") + name_of(target);
  }
  fail<ValueError>("KEYFOLD_ISA is \"", name, "\"; this machine has ", names);
}

int64_t current_target() {
  if (chosen_target == 0) {
    const char* name = std::getenv("KEYFOLD_ISA");
    chosen_target = name != nullptr && *name != '\0' ? target_named(name) : supported_targets()[0];
  }
  return chosen_target;
}

}  // namespace

std::vector<std::string> supported_isas() {
  std::vector<std::string> names;
  for (const int64_t target : supported_targets()) names.push_back(name_of(target));
  return names;
}

std::string current_isa() { return name_of(current_target()); }

void select_isa(std::string_view name) { chosen_target = target_named(name); }

size_t dispatch_index() {
  const int64_t bit = HWY_CHOSEN_TARGET_SHIFT(current_target()) | HWY_CHOSEN_TARGET_MASK_SCALAR;
  return hwy::Num0BitsBelowLS1Bit_Nonzero64(bit & HWY_CHOSEN_TARGET_MASK_TARGETS);
}

}  // namespace keyfold::cpu
