// The one place that knows which back ends exist.
#include "cpu/kernels.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/parallel.h"
#include "cuda/entry.h"
#include "keyfold/runtime.h"
#include "ops/call.h"

namespace keyfold {

const Backend& backend_for(Device device) {
  return device.kind == DeviceKind::Cpu ? cpu::backend() : cuda::backend(device.index);
}

void set_num_threads(int n) {
  const OperatorName name("set_num_threads");
  cpu::set_thread_limit(n);
}

int get_num_threads() { return cpu::thread_limit(); }

Info info() {
  return {KEYFOLD_VERSION, cpu::current_isa(), cpu::supported_isas(), get_num_threads(),
          cuda::info()};
}

}  // namespace keyfold
