# The CUDA back end's own sources, built by the host compiler against a simulated GPU.
find_package(GTest REQUIRED)
file(GLOB simulator_sources CONFIGURE_DEPENDS simulator/*.cpp)
list(FILTER cuda_sources EXCLUDE REGEX scan/module)  # The simulator has its own.
add_library(keyfold_simulated_objects OBJECT ${cuda_sources} ${simulator_sources})
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)
target_include_directories(keyfold_simulated_objects PUBLIC simulator/include)
target_link_libraries(keyfold_simulated_objects PUBLIC keyfold_options ${CMAKE_DL_LIBS})
target_compile_definitions(keyfold_simulated_objects PRIVATE KEYFOLD_CUDA_TARGETS="simulated")
# Kernels read one buffer as several types, which nvcc allows.
target_compile_options(keyfold_simulated_objects PRIVATE
  -Og -fno-strict-aliasing -Wno-unknown-pragmas
  $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)

# Tests in this folder compare a GPU with the CPU. Those in simulated/ also watch the simulator.
file(GLOB any_gpu CONFIGURE_DEPENDS *.cpp)
file(GLOB simulated_only CONFIGURE_DEPENDS simulated/*.cpp)
add_library(keyfold_gpu_test_objects OBJECT ${any_gpu})
target_link_libraries(keyfold_gpu_test_objects PUBLIC keyfold_options GTest::gtest_main)
target_include_directories(keyfold_gpu_test_objects PUBLIC .)
target_compile_options(keyfold_gpu_test_objects PUBLIC -O0)

# Objects come before libraries on a link line, so the simulated back end displaces keyfold_cuda.
add_executable(keyfold_simulated_tests ${simulated_only})
target_link_libraries(keyfold_simulated_tests PRIVATE
  keyfold_gpu_test_objects keyfold_objects keyfold_simulated_objects)
add_test(NAME keyfold_simulated_tests COMMAND keyfold_simulated_tests --gtest_filter=-*Nvrtc)

# NVRTC comes with the CUDA toolkit, so only a build without that may skip this test.
add_test(NAME keyfold_nvrtc_test COMMAND keyfold_simulated_tests --gtest_filter=*Nvrtc)
if(keyfold_with_cuda)
  set_tests_properties(keyfold_nvrtc_test PROPERTIES FAIL_REGULAR_EXPRESSION "not installed")
else()
  set_tests_properties(keyfold_nvrtc_test PROPERTIES SKIP_REGULAR_EXPRESSION "not installed")
endif()

if(keyfold_with_cuda)
  add_executable(keyfold_gpu_tests)
  target_link_libraries(keyfold_gpu_tests PRIVATE keyfold_gpu_test_objects keyfold_objects)
  add_test(NAME keyfold_gpu_tests COMMAND keyfold_gpu_tests)
  set_tests_properties(keyfold_gpu_tests PROPERTIES SKIP_REGULAR_EXPRESSION "no GPU: ")

  # The mock defines all of the runtime that keyfold calls, so none is taken from CUDA's archive.
  file(GLOB mocked CONFIGURE_DEPENDS mock/*.cpp)
  add_executable(keyfold_mock_tests ${mocked})
  target_link_libraries(keyfold_mock_tests PRIVATE keyfold_objects GTest::gtest_main CUDA::toolkit)
  target_compile_options(keyfold_mock_tests PRIVATE -O0)
  add_test(NAME keyfold_mock_tests COMMAND keyfold_mock_tests)
endif()

# Preloaded, this takes the library's place, so that Python's GPU tests run on the simulator.
add_library(keyfold_simulated SHARED)
target_link_libraries(keyfold_simulated PRIVATE keyfold_objects keyfold_simulated_objects)
set_target_properties(keyfold_simulated PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
