# Highway from the system, else from a pinned release.
set(HIGHWAY_INCLUDE_DIR "$ENV{HIGHWAY_INCLUDE_DIR}" CACHE PATH
  "A folder that holds hwy/, for a release build whose compiler must not see the system's headers")
add_library(keyfold_highway INTERFACE)
if(NOT HIGHWAY_INCLUDE_DIR)
  find_package(hwy 1.0.3 CONFIG QUIET)
endif()
if(HIGHWAY_INCLUDE_DIR)
  target_include_directories(keyfold_highway SYSTEM INTERFACE ${HIGHWAY_INCLUDE_DIR})
elseif(hwy_FOUND)
  target_link_libraries(keyfold_highway INTERFACE hwy::hwy)
  # Only the assertions of a debug build call into the shared library.
  target_link_options(keyfold_highway INTERFACE LINKER:--as-needed)
else()
  include(FetchContent)
  foreach(part CONTRIB EXAMPLES INSTALL TESTS)
    set(HWY_ENABLE_${part} OFF CACHE BOOL "")
  endforeach()
  set(HWY_FORCE_STATIC_LIBS ON CACHE BOOL "")
  FetchContent_Declare(highway SYSTEM
    GIT_REPOSITORY https://github.com/google/highway.git GIT_TAG 1.0.3 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(highway)
  target_link_libraries(keyfold_highway INTERFACE hwy)
endif()

# Each instruction set is another build of every kernel, so only those that differ much are kept.
# Kernels need the vector length at compile time, which rules out scalable vectors.
target_compile_definitions(keyfold_highway INTERFACE
  "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR))")
