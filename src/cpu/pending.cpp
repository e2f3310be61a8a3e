#include "cpu/kernels.h"

namespace keyfold::cpu {
#define PENDING \
  { fail<TypeError>("not built yet"); }
int64_t largest_key(const Ids&) PENDING bool may_be_out_of_range(const Ids&) PENDING Tensor
    locate(const Tuples&) PENDING void drop_with_rows(const Tensor&, const Ids&) PENDING Groups
    group(const Ids&, GroupLayout) PENDING Tensor ungroup(const Groups&) PENDING
    void fold(const Fold&, const Groups&) PENDING void fold_ids(const Fold&, const Ids&) PENDING
    void assign(const Assign&, const Ids&) PENDING void count(const Ids&, const Tensor&) PENDING
    void gather(const Tensor&, const Ids&, const Tensor&) PENDING
    void softmax(const Softmax&, const Ids&) PENDING
}  // namespace keyfold::cpu
