#pragma once

#include "core/scan/scan.h"
#include "keyfold/scan.h"

namespace keyfold {

/// What a program runs on. Axis 0 of each input and output is the step.
struct ScanArrays {
  std::vector<Tensor> states;
  std::vector<Tensor> inputs;
  std::vector<Tensor> captures;
  ScanResult results;
};

/// Whether the body returns that state as it came, so that the kernel leaves its result unwritten.
inline bool passes_through(const ProgramData& program, size_t state) {
  return program.new_states[state] == program.states[state];
}

/// `values` has the known shape of each node.
Scan lower(const ProgramData& program, const std::vector<Spec>& values, const ScanArrays& arrays);

}  // namespace keyfold
