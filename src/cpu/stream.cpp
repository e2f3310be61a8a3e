#include "cpu/kernels.h"

namespace keyfold::cpu {

void fold_ids(const Fold& fold, const Ids& ids) { cpu::fold(fold, group(ids, GroupLayout::Any)); }

}  // namespace keyfold::cpu
