// Generated kernels on the simulated GPU: the host's compiler takes the place of NVRTC.
#include <generated_kernels.h>
#include <simulator.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <mutex>

#include "cuda/runtime/queue.h"
#include "cuda/scan/nvrtc.h"
#include "cuda/scan/source.h"

namespace simulator {
namespace {

namespace fs = std::filesystem;

constexpr const char* kBefore = R"(
#define __global__
static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;
)";

constexpr const char* kAfter = R"(
extern "C" void run_grid(const void* arguments, unsigned blocks, unsigned threads) {
  gridDim.x = blocks;
  blockDim.x = threads;
  for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
    for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) {
      keyfold::keyfold_scan(*static_cast<const keyfold::Arguments*>(arguments));
    }
  }
}
)";

GeneratedKernel compile(const std::string& source) {
  std::string name = fs::temp_directory_path() / "keyfold-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) violation("no temporary folder for a generated kernel");
  const fs::path folder = name;
  for (const auto& header : keyfold::cuda::core_headers()) {
    fs::create_directories((folder / header.name).parent_path());
    std::ofstream(folder / header.name) << header.text;
  }
  std::ofstream(folder / "scan.cpp") << kBefore << source << kAfter;
  const std::string command = keyfold::join_text(
      "cd ", folder, " && LD_PRELOAD= c++ -std=c++20 -ffp-contract=off -fno-strict-aliasing",
      " -shared -fPIC -I. scan.cpp -o scan.so");
  void* library =
      std::system(command.c_str()) == 0 ? dlopen((folder / "scan.so").c_str(), RTLD_NOW) : nullptr;
  if (library == nullptr) violation("a generated kernel does not compile");
  fs::remove_all(folder);
  return reinterpret_cast<GeneratedKernel>(dlsym(library, "run_grid"));
}

}  // namespace

std::map<std::string, GeneratedKernel>& generated_kernels() {
  static std::map<std::string, GeneratedKernel> kernels;
  return kernels;
}

}  // namespace simulator

void keyfold::cuda::launch_scan(const Queue& queue, const ScanKernel& kernel, int64_t blocks) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  simulator::GeneratedKernel& run = simulator::generated_kernels()[kernel.source];
  if (run == nullptr) run = simulator::compile(kernel.source);
  check(simulator::enqueue(queue.stream(), [run, arguments = kernel.arguments, blocks] {
    run(arguments.data(), static_cast<unsigned>(blocks), kScanThreads);
  }));
}
