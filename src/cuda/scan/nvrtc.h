// Compiling at run time. NVRTC is loaded on first use, so nothing else needs it to be installed.
#pragma once

#include <dlfcn.h>

#include <string>
#include <vector>

#include "core/fail.h"
#include "cuda/entry.h"

namespace keyfold::cuda {

struct Header {
  const char* name;
  const char* text;
};

/// core/scan/elementwise.h and the core's headers that it includes.
std::vector<Header> core_headers();

bool has_nvrtc();

/// A function of a library from dlopen.
template <class Function>
Function* find_function(void* library, const char* name) {
  void* address = dlsym(library, name);
  if (address == nullptr) fail<Error>("CUDA's libraries lack ", name, "; install CUDA 12 or later");
  return reinterpret_cast<Function*>(address);
}

}  // namespace keyfold::cuda
