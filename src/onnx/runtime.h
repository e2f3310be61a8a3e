// ONNX Runtime's C API in keyfold's terms. Its C++ wrapper is avoided: new versions of that call
// functions which old runtimes lack.
#pragma once

#include <onnxruntime_c_api.h>

#include <string>
#include <vector>

#include "core/portable.h"
#include "core/runtime/pool_scope.h"
#include "keyfold/tensor.h"

namespace keyfold::onnx {

/// The oldest API with everything used here. Newer runtimes still serve it.
inline constexpr uint32_t kApiVersion = 18;

/// Set once, when the library is first registered.
inline const OrtApi* api = nullptr;

/// Releases a failed status and throws its message.
void check(OrtStatus* status);

/// A node's attributes. Asking for one that is missing is an error.
class Attributes {
 public:
  explicit Attributes(const OrtKernelInfo* info) : info_(info) {}

  int64_t integer(const char* name) const;
  int64_t integer_or(const char* name, int64_t fallback) const;
  std::vector<int64_t> integers(const char* name) const;
  std::string bytes(const char* name) const;

  /// Throws ValueError unless the node has exactly so many inputs and outputs.
  void require_arity(size_t inputs, size_t outputs) const;

 private:
  void require(OrtStatus* status, const char* name) const;

  const OrtKernelInfo* info_;
};

/// One run of a node. While it lives, keyfold's kernels use the session's threads.
class Context {
 public:
  /// Work is cut into at most `threads` shares; the session's pool decides how many run at once.
  Context(OrtKernelContext* context, int threads);

  Tensor input(size_t index) const;

  /// Allocates an output. Throws TypeError if the model declares another type for it.
  Tensor output(size_t index, const Spec& spec) const;

 private:
  OrtKernelContext* context_;
  PoolScope pool_;
};

}  // namespace keyfold::onnx
