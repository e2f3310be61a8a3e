# A wheel keeps the library inside the package; any other install is a CMake package.
if(SKBUILD)
  install(TARGETS keyfold LIBRARY DESTINATION keyfold)
  return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/keyfold)
set_target_properties(keyfold PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
install(TARGETS keyfold EXPORT keyfold)
install(DIRECTORY include/keyfold DESTINATION include)
install(EXPORT keyfold NAMESPACE keyfold:: FILE keyfoldConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(keyfoldConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/keyfoldConfigVersion.cmake DESTINATION ${package_dir})
