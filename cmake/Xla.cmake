# The handler that XLA calls for JAX. It needs one header of jaxlib's to build, and links no runtime.
set(KEYFOLD_XLA AUTO CACHE STRING "Build the handler for JAX's transformations: AUTO, ON or OFF")
set_property(CACHE KEYFOLD_XLA PROPERTY STRINGS AUTO ON OFF)
if(NOT KEYFOLD_XLA)
  return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
set(header xla/ffi/api/c_api.h)

# Any release from 0.4.38 on gives the same handler. Older ones lack the thread pool.
function(keyfold_check_xla_header result folder)
  file(STRINGS ${folder}/${header} lines REGEX
    "^#define XLA_FFI_API_MAJOR 0$|^struct XLA_FFI_ThreadPool_NumThreads_Args")
  list(LENGTH lines found)
  if(NOT found EQUAL 2)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# Has pip download jaxlib and unpacks the header under `folder`, or says in `problem` why not.
function(keyfold_fetch_xla_header folder problem)
  set(work ${folder}/download)
  execute_process(COMMAND ${Python_EXECUTABLE} -I -m pip download --quiet --no-deps
    --only-binary :all: --retries 1 --dest ${work} jaxlib>=0.4.38
    ERROR_VARIABLE reason TIMEOUT 300)
  file(GLOB wheel ${work}/*.whl)
  if(wheel)
    file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${folder} PATTERNS jaxlib/include/${header})
  endif()
  file(REMOVE_RECURSE ${work})
  set(${problem} "pip could not download it: ${reason}" PARENT_SCOPE)
endfunction()

# -I sees the environment's own packages, which pip hides while it builds.
execute_process(COMMAND ${Python_EXECUTABLE} -I -c "import jaxlib; print(jaxlib.__path__[0])"
  OUTPUT_VARIABLE installed OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
set(fetched ${PROJECT_BINARY_DIR}/xla)
set(search XLA_FFI_INCLUDE_DIR ${header} PATHS ${installed} ${fetched}/jaxlib
  PATH_SUFFIXES include NO_DEFAULT_PATH NO_CACHE VALIDATOR keyfold_check_xla_header)
find_path(${search})
if(NOT XLA_FFI_INCLUDE_DIR)
  keyfold_fetch_xla_header(${fetched} problem)
  find_path(${search})
endif()
if(NOT XLA_FFI_INCLUDE_DIR)
  set(severity FATAL_ERROR)
  if(KEYFOLD_XLA STREQUAL AUTO)
    set(severity WARNING)
  endif()
  message(${severity} "Cannot build the handler for JAX's transformations: jaxlib (0.4.38 or "
    "later) is not installed, and ${problem}Install it, or set XLA_FFI_INCLUDE_DIR to its include "
    "folder.")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/xla/*.cpp)
add_library(keyfold_xla MODULE ${sources})
target_include_directories(keyfold_xla SYSTEM PRIVATE ${XLA_FFI_INCLUDE_DIR})
target_link_libraries(keyfold_xla PRIVATE keyfold keyfold_options)
set_target_properties(keyfold_xla PROPERTIES INSTALL_RPATH $ORIGIN)
if(SKBUILD)
  install(TARGETS keyfold_xla LIBRARY DESTINATION keyfold)
endif()
