// The entry points that XLA and python/keyfold/jax/_library.py call.
#include <exception>

#include "core/fail.h"
#include "core/runtime/float_mode.h"
#include "ops/backends.h"
#include "xla/operators.h"
#include "xla/runtime.h"

namespace keyfold::xla {
namespace {

// XLA refuses a handler of a later version than its own, and in time one that is too old. All that
// keyfold uses is laid out alike in these minor versions, so the handler answers with XLA's own.
static_assert(XLA_FFI_API_MAJOR == 0);
constexpr int kOldestMinor = 1;
constexpr int kNewestMinor = std::max(6, XLA_FFI_API_MINOR);

/// Answers XLA's question for the handler's version, if this call is one.
bool describe(const XLA_FFI_CallFrame& frame) {
  if (frame.extension_start == nullptr ||
      frame.extension_start->type != XLA_FFI_Extension_Metadata) {
    return false;
  }
  // The oldest releases ask without saying who they are.
  const int asking = frame.api != nullptr ? frame.api->api_version.minor_version : kOldestMinor;
  const int minor = std::clamp(asking, kOldestMinor, kNewestMinor);
  auto& metadata = *reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame.extension_start)->metadata;
  metadata.api_version = {sizeof(XLA_FFI_Api_Version), nullptr, XLA_FFI_API_MAJOR, minor};
  metadata.traits = 0;
  return true;
}

void run(const XLA_FFI_CallFrame& frame, DeviceKind kind) {
  const StandardFloatMode float_mode;  // XLA's threads flush subnormals.
  const std::string where(Frame(frame, {}).text("where"));
  const OperatorName name(where.c_str());
  if (kind == DeviceKind::Cpu) {
    const CpuScope scope(frame);
    return run_operator(Frame(frame, {}));
  }
  const GpuScope scope(frame);
  run_operator(Frame(frame, {kind, current_gpu()}));
}

/// No exception may cross into XLA.
XLA_FFI_Error* handle(const XLA_FFI_CallFrame& frame, DeviceKind kind) noexcept {
  const auto report = [&](XLA_FFI_Error_Code code, const std::exception& error) {
    XLA_FFI_Error_Create_Args args = {sizeof args, nullptr, error.what(), code};
    return frame.api->XLA_FFI_Error_Create(&args);
  };
  try {
    if (!describe(frame)) run(frame, kind);
    return nullptr;
  } catch (const IndexError& error) {
    return report(XLA_FFI_Error_Code_OUT_OF_RANGE, error);
  } catch (const MemoryError& error) {
    return report(XLA_FFI_Error_Code_RESOURCE_EXHAUSTED, error);
  } catch (const std::exception& error) {
    return report(XLA_FFI_Error_Code_INVALID_ARGUMENT, error);
  }
}

}  // namespace

extern "C" {

KEYFOLD_API XLA_FFI_Error* keyfold_xla_cpu(XLA_FFI_CallFrame* frame) {
  return handle(*frame, DeviceKind::Cpu);
}

KEYFOLD_API XLA_FFI_Error* keyfold_xla_cuda(XLA_FFI_CallFrame* frame) {
  return handle(*frame, DeviceKind::Cuda);
}

/// Whether XLA may be offered the handlers. One past kNewestMinor decides for itself.
KEYFOLD_API int keyfold_xla_serves(int major, int minor) {
  return major == XLA_FFI_API_MAJOR && minor >= kOldestMinor ? 1 : 0;
}

}  // extern "C"
}  // namespace keyfold::xla
