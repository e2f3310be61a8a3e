// The one place that knows which back ends exist.
#include "ops/backends.h"

#include "cpu/bare_reads.h"
#include "cpu/fold/fold.h"
#include "cpu/kernels.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/spare_pages.h"
#include "cpu/tuning.h"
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

void hand_over(const Tensor& tensor, void* consumer) { cuda::hand_over(tensor, consumer); }

std::function<void()> mark_stream(int gpu) { return cuda::mark_stream(gpu); }

int current_gpu() { return cuda::current_gpu(); }

void set_nvrtc_folders(std::vector<std::string> folders) {
  cuda::set_nvrtc_folders(std::move(folders));
}

std::string compile_for_gpu(const std::string& source, int capability) {
  return cuda::compile_kernel(source, capability);
}

void select_isa(std::string_view name) { cpu::select_isa(name); }

void force_strategy(std::string_view name) {
  const auto& names = cpu::kStrategyNames;
  if (name.empty()) return cpu::force_strategy(std::nullopt);
  const auto* found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) fail<ValueError>("there is no strategy \"", name, "\"");
  cpu::force_strategy(static_cast<cpu::Strategy>(found - names.begin()));
}

std::string_view last_strategy() { return name(cpu::last_strategy()); }

std::pair<double, double> meter(const std::function<void()>& call) {
  const cpu::Metered metered = cpu::meter(call);
  return {metered.work, metered.critical_path};
}

void unmap_spares() { cpu::unmap_spares(); }

uint64_t bare_read(std::span<const Tensor> arrays) { return cpu::bare_read(arrays); }

uint64_t bare_gather(const Tensor& matrix, const Tensor& rows) {
  return cpu::bare_gather(matrix, rows);
}

void for_host_ranges(int64_t size, const std::function<void(int64_t, int64_t)>& f) {
  cpu::parallel_ranges(cpu::workers_for(size, cpu::tuning::kIdsPerWorker), size,
                       [&](int, int64_t begin, int64_t end) { f(begin, end); });
}

}  // namespace keyfold
