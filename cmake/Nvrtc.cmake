# Kernels that NVRTC compiles at run time include the core's own headers, so the library holds their
# text.
set(embedded "")
foreach(name portable arrays/element reductions/combine reductions/math scan/elementwise)
  set(header ${PROJECT_SOURCE_DIR}/src/core/${name}.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} text)
  string(APPEND embedded "{\"core/${name}.h\", R\"header(${text})header\"},\n")
endforeach()

set(embedded_source ${PROJECT_BINARY_DIR}/core_headers.cpp)
file(CONFIGURE OUTPUT ${embedded_source} @ONLY CONTENT [[
#include "cuda/scan/nvrtc.h"

std::vector<keyfold::cuda::Header> keyfold::cuda::core_headers() { return {@embedded@}; }
]])
list(APPEND cuda_sources ${embedded_source})
