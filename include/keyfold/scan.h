#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <variant>
#include <vector>

#include "keyfold/export.h"
#include "keyfold/program.h"
#include "keyfold/tensor.h"

namespace keyfold {

/// One value for all sequences, or a list with one for each.
template <class T>
struct OneOrEach {
  OneOrEach(T one = {}) : value(one) {}
  OneOrEach(std::initializer_list<T> each) : value(std::vector<T>(each)) {}
  OneOrEach(std::vector<T> each) : value(std::move(each)) {}

  std::variant<T, std::vector<T>> value;
};

struct ScanOptions {
  OneOrEach<std::int64_t> input_axes = 0;   ///< The axis that the steps run along.
  OneOrEach<bool> input_reverse = false;    ///< The first step takes the last slice.
  OneOrEach<std::int64_t> output_axes = 0;  ///< Counted in the output, which has the new axis.
  OneOrEach<bool> output_reverse = false;   ///< The first step gives the last slice.
};

template <class Array>
struct BasicScanResult {
  std::vector<Array> states;   ///< After the last step.
  std::vector<Array> outputs;  ///< The emitted values of all steps, stacked.
};
using ScanResult = BasicScanResult<Tensor>;

/// Maps the states followed by a slice of each input to the new states followed by emitted values.
template <class Array>
using BasicScanBody = std::function<std::vector<Array>(const std::vector<Array>&)>;
using ScanBody = BasicScanBody<Tensor>;

/// Calls `body` for each position along the inputs' axes, and stacks what it emits: ONNX's Scan.
/// The body may overwrite the states that it gets; the slices are views of the inputs. With zero
/// steps it is called once on zeros, only to learn what it emits.
KEYFOLD_API ScanResult scan(const ScanBody& body, const std::vector<Tensor>& states,
                            const std::vector<Tensor>& inputs, const ScanOptions& options = {});

/// The same loop with a fused body, which gives the same bits on any thread count and device.
/// On a GPU every operation between a state and its new value must be elementwise. `captures` are
/// the arrays that all steps share, in the order in which the builder declared them.
KEYFOLD_API ScanResult scan(const Program& body, const std::vector<Tensor>& states,
                            const std::vector<Tensor>& inputs, const ScanOptions& options = {},
                            const std::vector<Tensor>& captures = {});

namespace infer {

using ScanResult = BasicScanResult<Spec>;
using ScanBody = BasicScanBody<Spec>;

/// Here `body` is the rule of one step.
KEYFOLD_API ScanResult scan(const ScanBody& body, const std::vector<Spec>& states,
                            const std::vector<Spec>& inputs, const ScanOptions& options = {});

KEYFOLD_API ScanResult scan(const Program& body, const std::vector<Spec>& states,
                            const std::vector<Spec>& inputs, const ScanOptions& options = {},
                            const std::vector<Spec>& captures = {});

}  // namespace infer
}  // namespace keyfold
