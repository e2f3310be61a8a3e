find_package(GTest REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(keyfold_tests ${sources})
target_link_libraries(keyfold_tests PRIVATE keyfold_objects GTest::gtest_main)
# Optimising the tests themselves costs more build time than it saves.
target_compile_options(keyfold_tests PRIVATE -O0)
add_test(NAME keyfold_tests COMMAND keyfold_tests)
