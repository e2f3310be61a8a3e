# Flags for all of keyfold's own code.
add_library(keyfold_options INTERFACE)
target_include_directories(keyfold_options INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)

# The first two keep the promised bits, whatever CXXFLAGS says. The next two change no value, and
# let loops with selects and square roots vectorise.
set(flags -fno-fast-math -ffp-contract=off -fno-trapping-math -fno-math-errno
  -Wall -Wextra -Wno-missing-field-initializers)
# A reduction that some switch forgets must not build, whatever becomes of other warnings.
list(APPEND flags -Werror=switch)
if(KEYFOLD_WERROR)
  list(APPEND flags -Werror)
endif()
if(KEYFOLD_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  list(APPEND flags ${sanitizers} -fno-omit-frame-pointer)
  target_link_options(keyfold_options INTERFACE ${sanitizers})
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    # What libFuzzer steers by.
    list(APPEND flags -fsanitize-coverage=inline-8bit-counters,pc-table)
  endif()
elseif(KEYFOLD_SANITIZE_THREADS)
  list(APPEND flags -fsanitize=thread)
  target_link_options(keyfold_options INTERFACE -fsanitize=thread)
endif()
target_compile_options(keyfold_options INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
