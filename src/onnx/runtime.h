// ONNX Runtime's C API in keyfold's terms. Its C++ wrapper is avoided: new versions of that call
// functions which old runtimes lack. A process may hold several runtimes, so no API is global.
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

/// Releases a failed status and throws its message.
void check(const OrtApi& api, OrtStatus* status);

/// A node's attributes. Asking for one that is missing is an error.
class Attributes {
 public:
  Attributes(const OrtApi& api, const OrtKernelInfo* info) : api_(api), info_(info) {}

  int64_t integer(const char* name) const;
  int64_t integer_or(const char* name, int64_t fallback) const;
  std::vector<int64_t> integers(const char* name) const;
  std::string bytes(const char* name) const;

  size_t input_count() const;

  /// Throws ValueError unless the node has exactly so many inputs and outputs.
  void require_arity(size_t inputs, size_t outputs) const;

 private:
  void require(OrtStatus* status, const char* name) const;

  const OrtApi& api_;
  const OrtKernelInfo* info_;
};

/// One run of a node. While it lives, keyfold's kernels use the session's threads.
class Context {
 public:
  /// Work is cut into at most `threads` shares; the session's pool decides how many run at once.
  Context(const OrtApi& api, OrtKernelContext* context, int threads);

  Tensor input(size_t index) const;

  /// Allocates an output. Throws TypeError if the model declares another type for it.
  Tensor output(size_t index, const Spec& spec) const;

  /// Gives the node's only output that value.
  void answer(bool value) const;

 private:
  static void run_on_pool(const void* self, int workers, PoolScope::Work work, void* data);

  const OrtApi& api_;
  OrtKernelContext* context_;
  PoolScope pool_;
};

}  // namespace keyfold::onnx
