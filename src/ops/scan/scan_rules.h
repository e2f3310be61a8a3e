#pragma once

#include "core/scan/program.h"
#include "keyfold/scan.h"

namespace keyfold {

/// An option's value for one sequence, once the rule has checked how many values it has.
template <class T>
T option_for(const OneOrEach<T>& option, size_t sequence) {
  if (const T* one = std::get_if<T>(&option.value)) return *one;
  return std::get<std::vector<T>>(option.value)[sequence];
}

/// Refuses a step's `results` unless they are like the `expected` ones, the states first.
void check_step_results(int64_t step, size_t num_states, const std::vector<Spec>& expected,
                        const std::vector<Spec>& results);

/// What a body's minimum or maximum of no elements is. NumPy refuses it, and ONNX defines it.
enum class EmptyExtreme : uint8_t { Error, Identity };

/// infer::scan, which also leaves the type and shape of each of the program's nodes in `values`.
infer::ScanResult infer_fused(const ProgramData& program, const std::vector<Spec>& states,
                              const std::vector<Spec>& inputs, const ScanOptions& options,
                              const std::vector<Spec>& captures, std::vector<Spec>& values,
                              EmptyExtreme empty = EmptyExtreme::Error);

}  // namespace keyfold
