# The ONNX Runtime custom-op library. It needs one header to build, and links no runtime.
set(KEYFOLD_ONNX AUTO CACHE STRING "Build the ONNX Runtime plug-in: AUTO, ON or OFF")
set_property(CACHE KEYFOLD_ONNX PROPERTY STRINGS AUTO ON OFF)
if(NOT KEYFOLD_ONNX)
  return()
endif()

# Turns down headers from before 1.18, which lack in-place outputs.
function(keyfold_check_onnxruntime_header result folder)
  file(STRINGS ${folder}/onnxruntime_c_api.h lines REGEX GetMayInplace LIMIT_COUNT 1)
  if(NOT lines)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# Unpacks the header of a pinned release under `folder`, or says in `problem` why it could not.
# The header is the same on every platform.
function(keyfold_fetch_onnxruntime_header folder problem)
  set(package onnxruntime-cpp-1.20.1-h641f3bf_0_cpu)
  set(sha256 7f922be30f5aa09c14ca836f69dc31114d20fbcc44271eb7b4ee4a73c3693541)
  set(work ${folder}/download)
  file(DOWNLOAD https://conda.anaconda.org/conda-forge/linux-64/${package}.conda ${work}/package.zip
    TLS_VERIFY ON INACTIVITY_TIMEOUT 15 TIMEOUT 120 STATUS status)
  list(POP_FRONT status code reason)
  if(code EQUAL 0)
    # EXPECTED_HASH would stop the whole build, even under AUTO.
    file(SHA256 ${work}/package.zip actual)
    if(actual STREQUAL sha256)
      file(ARCHIVE_EXTRACT INPUT ${work}/package.zip DESTINATION ${work})
      file(ARCHIVE_EXTRACT INPUT ${work}/pkg-${package}.tar.zst DESTINATION ${folder}
        PATTERNS include/onnxruntime/core/session/onnxruntime_c_api.h)
    else()
      set(reason "its SHA-256 is ${actual}, not ${sha256}")
    endif()
  endif()
  file(REMOVE_RECURSE ${work})
  set(${problem} "fetching ${package} failed: ${reason}" PARENT_SCOPE)
endfunction()

set(fetched ${PROJECT_BINARY_DIR}/onnxruntime)
set(search ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h PATHS ${fetched}/include
  PATH_SUFFIXES onnxruntime onnxruntime/core/session VALIDATOR keyfold_check_onnxruntime_header)
find_path(${search})
if(NOT ONNXRUNTIME_INCLUDE_DIR)
  keyfold_fetch_onnxruntime_header(${fetched} problem)
  find_path(${search} NO_CMAKE_FIND_ROOT_PATH)
endif()
if(NOT ONNXRUNTIME_INCLUDE_DIR)
  set(severity FATAL_ERROR)
  if(KEYFOLD_ONNX STREQUAL AUTO)
    set(severity WARNING)
  endif()
  message(${severity} "Cannot build the ONNX Runtime plug-in: onnxruntime_c_api.h (1.18 or later) "
    "is not on this system, and ${problem}. Set ONNXRUNTIME_INCLUDE_DIR to its folder.")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/onnx/*.cpp)
# It holds its own copy of the CPU kernels, so that it is one file that works wherever it is put.
add_library(keyfold_onnx MODULE ${sources} ${cuda_absent} $<TARGET_OBJECTS:keyfold_objects>)
target_include_directories(keyfold_onnx SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_link_libraries(keyfold_onnx PRIVATE keyfold_options keyfold_highway OpenMP::OpenMP_CXX)
target_link_options(keyfold_onnx PRIVATE
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/onnx/exports.map)
# ONNX Runtime closes the library with the session options, which sessions may outlive.
target_link_options(keyfold_onnx PRIVATE LINKER:-z,nodelete)
if(SKBUILD)
  install(TARGETS keyfold_onnx LIBRARY DESTINATION keyfold)
else()
  include(GNUInstallDirs)
  install(TARGETS keyfold_onnx LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
