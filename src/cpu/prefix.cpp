#include "cpu/kernels.h"

namespace keyfold::cpu {

void prefix(const Prefix&) { fail<TypeError>("not built yet"); }

}  // namespace keyfold::cpu
