// A CUDA runtime that notes each call and runs no kernel. The objects that nvcc built are linked
// to it, so it sees the launches that a GPU would get, CUB's included.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace mock {

/// keyfold looks at this once, so a test that changes it needs a process of its own.
struct Machine {
  int driver = 13000;
  int capability = 80;
  bool has_pools = true;
};
inline Machine machine;

enum class Kind : uint8_t { Launch, Memset, Copy, Record, Wait };

struct Call {
  Kind kind;
  std::string kernel;  ///< Its mangled name.
};

/// What `work` asks of the GPU, in order.
std::vector<Call> calls_of(const std::function<void()>& work);

}  // namespace mock
