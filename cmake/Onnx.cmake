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

# Puts the header of a pinned release under `folder`, or says in `problem` why it could not.
function(keyfold_fetch_onnxruntime_header folder problem)
  set(release 1.20.1)
  set(header include/onnxruntime/core/session/onnxruntime_c_api.h)
  find_program(MICROMAMBA micromamba)
  if(MICROMAMBA)
    execute_process(COMMAND ${MICROMAMBA} create --quiet --yes --no-deps --prefix ${folder}
      --override-channels --channel conda-forge onnxruntime-cpp=${release}=*cpu
      OUTPUT_QUIET ERROR_QUIET TIMEOUT 300)
  endif()
  if(NOT EXISTS ${folder}/${header})
    file(DOWNLOAD https://raw.githubusercontent.com/microsoft/onnxruntime/v${release}/${header}
      ${folder}/${header} TLS_VERIFY ON INACTIVITY_TIMEOUT 15 TIMEOUT 120 STATUS status)
    list(POP_FRONT status code reason)
    if(NOT code EQUAL 0)
      file(REMOVE_RECURSE ${folder})
    endif()
    set(${problem} "fetching that of release ${release} failed: ${reason}" PARENT_SCOPE)
  endif()
endfunction()

set(fetched ${PROJECT_BINARY_DIR}/onnxruntime)
set(search ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h PATHS ${fetched}/include
  ENV ONNXRUNTIME_INCLUDE_DIR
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
