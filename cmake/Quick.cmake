# For a first try: the kernels are built once, for this processor, and are as fast as ever. The code
# around them is optimised less, which a small call notices.
target_compile_options(keyfold_options INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-march=native>)
target_compile_definitions(keyfold_highway INTERFACE HWY_COMPILE_ONLY_STATIC)

file(GLOB_RECURSE kernels src/cpu/*.cpp)
add_library(keyfold_kernels OBJECT ${kernels})
target_link_libraries(keyfold_kernels PUBLIC keyfold_options keyfold_highway OpenMP::OpenMP_CXX)
get_target_property(others keyfold_objects SOURCES)
list(REMOVE_ITEM others ${kernels})
set_target_properties(keyfold_objects PROPERTIES SOURCES "${others}")
target_link_libraries(keyfold_objects INTERFACE
  $<FILTER:$<TARGET_OBJECTS:keyfold_kernels>,INCLUDE,\\.o$>)
target_compile_options(keyfold_objects PRIVATE -O0)

# Most files spend longer on these headers than on their own code.
set(shared ${PROJECT_SOURCE_DIR}/src/core/backend.h)
target_precompile_headers(keyfold_kernels PRIVATE ${shared})
target_precompile_headers(keyfold_objects PRIVATE ${shared})
if(KEYFOLD_PYTHON)
  target_compile_options(_core PRIVATE -O0)
  target_precompile_headers(_core PRIVATE ${PROJECT_SOURCE_DIR}/python/bindings/invocation.h)
endif()
