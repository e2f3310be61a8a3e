#pragma once

#include <string>
#include <vector>

#include "keyfold/export.h"

namespace keyfold {

/// The most threads that a CPU operator uses, for the whole process. No result depends on it.
/// Until it is set, here or by KEYFOLD_NUM_THREADS, each call takes OpenMP's current number. A
/// number outside 1 to 1024 throws ValueError.
KEYFOLD_API void set_num_threads(int n);
KEYFOLD_API int get_num_threads();

struct CudaInfo {
  bool built = false;                      ///< Whether this build holds the CUDA back end.
  std::string runtime;                     ///< The CUDA version that it was built with.
  std::vector<std::string> architectures;  ///< What it was compiled for.
  std::vector<std::string> devices;        ///< The names of the GPUs that were found.
  std::string problem;                     ///< Why none was found.
};

struct Info {
  std::string version;
  std::string isa;                ///< The instruction set in use; KEYFOLD_ISA overrides it.
  std::vector<std::string> isas;  ///< Those that this build and processor share, best first.
  int num_threads = 1;
  CudaInfo cuda;
};

/// What this build holds, and what it found on this machine.
KEYFOLD_API Info info();

/// While it lives, this thread's GPU work runs on `stream`, a cudaStream_t.
class KEYFOLD_API StreamScope {
 public:
  explicit StreamScope(void* stream);
  ~StreamScope();
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;

  /// The innermost scope's stream; null, CUDA's default stream, outside any.
  static void* current();

 private:
  void* previous_;
};

}  // namespace keyfold
