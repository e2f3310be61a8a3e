# The library, its headers and its CMake package. A wheel keeps them inside the Python package.
include(CMakePackageConfigHelpers)
if(SKBUILD)
  set(library_dir keyfold)
  set(include_dir keyfold/include)
  set(package_dir keyfold/cmake)
  # What `keyfold check` compares with.
  install(FILES tests/python/data/digests.txt DESTINATION keyfold)
else()
  include(GNUInstallDirs)
  set(library_dir ${CMAKE_INSTALL_LIBDIR})
  set(include_dir include)
  set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/keyfold)
  set_target_properties(keyfold PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()

install(TARGETS keyfold EXPORT keyfold
  LIBRARY DESTINATION ${library_dir} INCLUDES DESTINATION ${include_dir})
install(DIRECTORY include/keyfold DESTINATION ${include_dir})
install(EXPORT keyfold NAMESPACE keyfold:: FILE keyfoldConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(keyfoldConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/keyfoldConfigVersion.cmake DESTINATION ${package_dir})
