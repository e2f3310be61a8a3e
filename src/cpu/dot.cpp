#include "cpu/kernels.h"

namespace keyfold::cpu {

void dot(const Dot&) { fail<TypeError>("not built yet"); }

}  // namespace keyfold::cpu
