find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy
  ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN keyfold ${sources})
target_link_libraries(_core PRIVATE keyfold keyfold_options Python::NumPy)
set_source_files_properties(runtime.cpp PROPERTIES
  COMPILE_DEFINITIONS KEYFOLD_VERSION="${PROJECT_VERSION}")
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN)
if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION keyfold)
endif()
