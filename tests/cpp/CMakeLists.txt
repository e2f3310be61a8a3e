find_package(GTest REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(keyfold_tests ${sources})
target_link_libraries(keyfold_tests PRIVATE keyfold_objects GTest::gtest_main)
# Optimising the tests themselves costs more build time than it saves.
target_compile_options(keyfold_tests PRIVATE -O0)
# Under the sanitizers they take minutes, mostly on one core, so two halves run side by side.
foreach(half 0 1)
  add_test(NAME keyfold_tests_${half} COMMAND keyfold_tests)
  set_tests_properties(keyfold_tests_${half} PROPERTIES
    ENVIRONMENT "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=${half}")
endforeach()
