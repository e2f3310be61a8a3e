// The one place that knows which back ends exist.
#include "cpu/isa.h"
#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "keyfold/runtime.h"
#include "ops/call.h"

namespace keyfold {

const Backend& backend_for(Device device) {
  if (device.kind == DeviceKind::Cpu) return cpu::backend();
  fail<TypeError>("an array is on ", device,
                  ", but this build has no CUDA back end; move it to the CPU, or build with nvcc");
}

void set_num_threads(int n) {
  const OperatorName name("set_num_threads");
  cpu::set_thread_limit(n);
}

int get_num_threads() { return cpu::thread_limit(); }

Info info() {
  return {KEYFOLD_VERSION, cpu::current_isa(), cpu::supported_isas(), get_num_threads(), {}};
}

}  // namespace keyfold
