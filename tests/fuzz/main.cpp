// Any input must give a result or one of keyfold's errors. Sanitizers watch for the rest.
#include "choices.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  keyfold::fuzz::Choices choose({data, size});
  try {
    (choose.flag() ? keyfold::fuzz::load_program : keyfold::fuzz::call_operator)(choose);
  } catch (const keyfold::Error&) {
    return 0;
  }
  return 0;
}
