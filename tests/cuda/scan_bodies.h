// Fused bodies for the tests of generated kernels.
#pragma once

#include "core/scan/program.h"
#include "keyfold/error.h"

namespace keyfold {

/// Emits every elementwise operation that each of the types has, and a cast to the next type. It
/// takes two inputs of each type.
inline Program every_operation(const std::vector<DType>& dtypes) {
  ProgramBuilder b;
  std::vector<ProgramBuilder::Value> emitted;
  for (size_t index = 0; index < dtypes.size(); ++index) {
    const auto x = b.input(dtypes[index]);
    const auto y = b.input(dtypes[index]);
    emitted.push_back(b.cast(x, dtypes[(index + 1) % dtypes.size()]));
    emitted.push_back(b.apply(Op::Where, {b.cast(y, DType::Bool), x, y}));
    for (Op op = Op::Negative; op < Op::Where; op = static_cast<Op>(static_cast<int>(op) + 1)) {
      try {
        emitted.push_back(op < Op::Add ? b.apply(op, {x}) : b.apply(op, {x, y}));
      } catch (const TypeError&) {
        continue;
      }
    }
  }
  return b.finish({}, emitted);
}

/// Between them they reach every type that arithmetic is done in.
inline const std::vector<std::vector<DType>> kTypeGroups = {
    {DType::Float32, DType::Int8, DType::Bool, DType::Complex64, DType::BFloat16},
    {DType::Float64, DType::UInt64, DType::Float16, DType::Int64, DType::Complex128}};

}  // namespace keyfold
