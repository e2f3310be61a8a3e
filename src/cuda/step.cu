#include "cuda/kernels.h"

namespace keyfold::cuda {

void step(const Queue& /*queue*/, const Step& /*step*/) {
  fail<TypeError>("this operator does not run on CUDA; move the arrays to the CPU");
}

}  // namespace keyfold::cuda
