#include "cuda/kernels.h"

namespace keyfold::cuda {

[[noreturn]] static void refuse() { fail<TypeError>("this operator does not run on CUDA yet"); }

int64_t largest_key(const Queue&, const Ids&) { refuse(); }
Tensor locate(const Queue&, const Tuples&) { refuse(); }
void drop_with_rows(const Queue&, const Tensor&, const Ids&) { refuse(); }
Groups group(const Queue&, const Ids&, GroupLayout) { refuse(); }
Tensor ungroup(const Queue&, const Groups&) { refuse(); }
void fold(const Queue&, const Fold&, const Groups&) { refuse(); }
void fold_ids(const Queue&, const Fold&, const Ids&) { refuse(); }
void assign(const Queue&, const Assign&, const Ids&) { refuse(); }
void count(const Queue&, const Ids&, const Tensor&) { refuse(); }
void gather(const Queue&, const Tensor&, const Ids&, const Tensor&) { refuse(); }
void softmax(const Queue&, const Softmax&, const Ids&) { refuse(); }
void dot(const Queue&, const Dot&) { refuse(); }

}  // namespace keyfold::cuda
