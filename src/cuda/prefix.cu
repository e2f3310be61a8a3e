#include "cuda/kernels.h"

namespace keyfold::cuda {

void prefix(const Queue& /*queue*/, const Prefix& /*prefix*/) {
  fail<TypeError>("this operator does not run on CUDA; move the arrays to the CPU");
}

}  // namespace keyfold::cuda
