#include "cpu/kernels.h"

namespace keyfold::cpu {

void step(const Step&) { fail<TypeError>("not built yet"); }

}  // namespace keyfold::cpu
