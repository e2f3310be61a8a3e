cmake_minimum_required(VERSION 3.25)
project(keyfold VERSION 0.2.0 LANGUAGES CXX)

option(KEYFOLD_PYTHON "Build the Python extension" OFF)
option(KEYFOLD_TESTS "Build the C++ tests" OFF)
option(KEYFOLD_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(KEYFOLD_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)
option(KEYFOLD_QUICK "Build in half the time, for this processor only" OFF)
option(KEYFOLD_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(cmake/Options.cmake)
include(cmake/Highway.cmake)
find_package(OpenMP REQUIRED COMPONENTS CXX)

# An object library, so that tests can reach what the shared library hides.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS
  src/core/*.cpp src/ops/*.cpp src/cpu/*.cpp src/print/*.cpp)
add_library(keyfold_objects OBJECT ${sources})
target_link_libraries(keyfold_objects PUBLIC keyfold_options keyfold_highway OpenMP::OpenMP_CXX)
target_compile_definitions(keyfold_objects PRIVATE KEYFOLD_VERSION="${PROJECT_VERSION}")
# Its switch runs for each operation of each step, and hosts that guard against Spectre do not
# predict indirect jumps.
set_source_files_properties(src/cpu/scan/links.cpp PROPERTIES COMPILE_OPTIONS -fno-jump-tables)

add_library(keyfold SHARED)
add_library(keyfold::keyfold ALIAS keyfold)
target_link_libraries(keyfold PRIVATE keyfold_objects)
target_compile_features(keyfold PUBLIC cxx_std_20)
target_include_directories(keyfold PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

include(cmake/Cuda.cmake)
include(cmake/Onnx.cmake)
include(cmake/Install.cmake)

if(KEYFOLD_PYTHON)
  add_subdirectory(python/bindings)
  include(cmake/Xla.cmake)
endif()
if(KEYFOLD_QUICK)
  include(cmake/Quick.cmake)
endif()
if(KEYFOLD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    add_subdirectory(tests/fuzz)
  endif()
endif()
