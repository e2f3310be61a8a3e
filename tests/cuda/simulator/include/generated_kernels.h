#pragma once

#include <map>
#include <string>

namespace simulator {

/// Runs a whole grid.
using GeneratedKernel = void (*)(const void* arguments, unsigned blocks, unsigned threads);

/// Every generated source that has been launched.
std::map<std::string, GeneratedKernel>& generated_kernels();

}  // namespace simulator
