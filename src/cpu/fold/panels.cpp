#include "cpu/fold/panels.h"

#include "core/arrays/layout.h"
#include "cpu/fold/arranged.h"
#include "cpu/fold/grouped.h"
#include "cpu/kernels.h"
#include "cpu/rows/rows.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/prefetch.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {

bool can_fold_panels(const Fold& fold) {
  const Shape& shape = fold.values.shape();
  const Rows values(fold.values);
  const int64_t row_bytes = shape[2] * values.item_bytes;
  const bool is_aligned = values.has_packed_columns() && values.row_stride == row_bytes &&
                          (reinterpret_cast<uintptr_t>(values.data) | row_bytes) % kLineBytes == 0;
  // Each panel takes memory after the one before it has been written, so `out` must be new.
  return can_arrange_product(fold) && fold.out_is_new && shape[0] == 1 && row_bytes >= kLineBytes &&
         (row_bytes > tuning::kPanelBytes || !is_aligned);
}

void fold_panels(const Fold& fold, const Groups& groups, bool skips_absent, int64_t panel_bytes) {
  auto [part, in_order] = arrange_product(fold, groups);
  if (groups.keys.has_storage() && !skips_absent) write_absent_keys(fold);

  const int64_t length = fold.values.shape()[1];
  const int64_t width = fold.values.shape()[2];
  const int64_t item_bytes = itemsize(fold.values.dtype());
  const int64_t step = panel_bytes / item_bytes;
  const Tensor buffer = allocate_scratch({1, length, step}, fold.values.dtype());
  for (int64_t first = 0; first < width; first += step) {
    const int64_t columns = std::min(step, width - first);
    const int64_t stride = round_up(columns * item_bytes, kLineBytes);
    part.values = buffer.view({1, length, columns}, {0, stride, item_bytes});
    copy(narrow(fold.values, 2, first, columns), part.values);
    part.out = narrow(fold.out, 2, first, columns);
    if (fold.start.has_storage()) part.start = narrow(fold.start, 2, first, columns);
    fold_grouped(part, in_order, skips_absent || groups.keys.has_storage());
  }
}

}  // namespace keyfold::cpu
