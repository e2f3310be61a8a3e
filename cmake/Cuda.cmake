# The CUDA back end: a static library that holds either the kernels or the refusal to use a GPU.
set(KEYFOLD_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO if nvcc is found")
set_property(CACHE KEYFOLD_CUDA PROPERTY STRINGS AUTO ON OFF)

set(KEYFOLD_CUDA_GPUS 80,90 CACHE STRING
  "Compute capabilities, lowest first, unless CMAKE_CUDA_ARCHITECTURES is given")

set(keyfold_with_cuda ${KEYFOLD_CUDA})
if(KEYFOLD_CUDA STREQUAL "AUTO")
  # Device code cannot be sanitized; the simulated back end of the tests is.
  set(keyfold_with_cuda OFF)
  if(NOT KEYFOLD_SANITIZE)
    include(CheckLanguage)
    check_language(CUDA)
    # Before the language is enabled, find_package would cache the PATH's toolkit, not this nvcc's.
    if(CMAKE_CUDA_COMPILER)
      execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE about_nvcc)
      if(about_nvcc MATCHES "release ([0-9.]+)" AND CMAKE_MATCH_1 VERSION_GREATER_EQUAL 12.5)
        set(keyfold_with_cuda ON)
      endif()
    endif()
  endif()
endif()
message(STATUS "keyfold's CUDA back end: ${keyfold_with_cuda}")

set(cuda_absent ${PROJECT_SOURCE_DIR}/src/cuda/absent.cpp)
file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS src/cuda/*.cpp src/cuda/*.cu)
list(REMOVE_ITEM cuda_sources ${cuda_absent})
include(cmake/Nvrtc.cmake)

if(keyfold_with_cuda)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES OFF CACHE STRING "GPUs to compile for; OFF: KEYFOLD_CUDA_GPUS")
  endif()
  enable_language(CUDA)
  find_package(CUDAToolkit 12.5 REQUIRED)
  # CMake knows these only from 3.25.2 on.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  add_library(keyfold_cuda STATIC ${cuda_sources})
  set_target_properties(keyfold_cuda PROPERTIES
    CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden CUDA_RUNTIME_LIBRARY Static)
  target_link_libraries(keyfold_cuda PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})

  # These keep the promised bits: no contraction, no flushing, and IEEE division and roots.
  set(flags --fmad=false --ftz=false --prec-div=true --prec-sqrt=true --expt-relaxed-constexpr
    -Xcompiler=-fno-fast-math,-ffp-contract=off -Xfatbin=-compress-all)
  if(KEYFOLD_WERROR)
    list(APPEND flags --Werror=all-warnings)
  endif()
  if(CMAKE_CUDA_ARCHITECTURES)
    list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "^([0-9]+[a-z]?)$" "sm_\\1,compute_\\1"
      OUTPUT_VARIABLE targets)
    list(TRANSFORM targets REPLACE "^(.*)-real$" "sm_\\1")
    list(TRANSFORM targets REPLACE "^(.*)-virtual$" "compute_\\1")
    list(JOIN targets "," targets)
  else()
    # All are assembled from the lowest one's PTX, which also serves newer GPUs, so a source
    # compiles once. Only the sort is compiled for each, since CUB tunes it by architecture.
    string(REPLACE "," ";" gpus ${KEYFOLD_CUDA_GPUS})
    list(GET gpus 0 lowest)
    string(REPLACE "," ",sm_" targets sm_${KEYFOLD_CUDA_GPUS})
    string(APPEND targets ,compute_${lowest})
    list(TRANSFORM gpus REPLACE "(.+)" "-gencode=arch=compute_\\1,code=sm_\\1" OUTPUT_VARIABLE each)
    set(kernels ${cuda_sources})
    list(FILTER kernels INCLUDE REGEX "\\.cu$")
    set_source_files_properties(${kernels} PROPERTIES
      COMPILE_OPTIONS "--gpu-architecture=compute_${lowest};--gpu-code=${targets}")
    set_source_files_properties(src/cuda/keys/sort.cu PROPERTIES
      COMPILE_OPTIONS "${each};-gencode=arch=compute_${lowest},code=compute_${lowest}")
  endif()
  target_compile_options(keyfold_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
  set_source_files_properties(src/cuda/runtime/device.cpp PROPERTIES
    COMPILE_DEFINITIONS KEYFOLD_CUDA_TARGETS="${targets}")
else()
  add_library(keyfold_cuda STATIC ${cuda_absent})
endif()
target_link_libraries(keyfold_cuda PRIVATE keyfold_options)
target_link_libraries(keyfold_objects INTERFACE keyfold_cuda)

if(KEYFOLD_TESTS)
  enable_testing()
  add_subdirectory(tests/cuda)
endif()
