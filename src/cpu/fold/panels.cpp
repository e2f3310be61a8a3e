#include "cpu/fold/panels.h"

#include "core/arrays/layout.h"
#include "cpu/fold/grouped.h"
#include "cpu/kernels.h"
#include "cpu/rows/rows.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/prefetch.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

/// The kept positions' entries of a vector or a column, in the order of the groups.
Tensor in_group_order(const Tensor& by_position, const Groups& groups) {
  if (!groups.order.has_storage()) return by_position;
  const int64_t kept = groups.offsets.data_as<int64_t>()[groups.count()];
  const Tensor arranged = allocate_scratch({1, kept, 1}, by_position.dtype());
  gather(by_position.view({1, groups.size, 1}, {0, by_position.strides()[0], 0}),
         Ids{narrow(groups.order, 0, 0, kept), {.limit = groups.size}}, arranged);
  return arranged.reshape({kept, 1});
}

Tensor narrow_rows(const Fold& fold, const Groups& groups) {
  if (fold.grouped_rows.has_storage()) return fold.grouped_rows;
  const Tensor arranged = in_group_order(fold.rows, groups);
  const Tensor rows = allocate_scratch(arranged.shape(), DType::Int32);
  copy(arranged, rows);
  return rows.reshape({rows.size()});
}

}  // namespace

bool can_fold_panels(const Fold& fold) {
  const Shape& shape = fold.values.shape();
  const Rows values(fold.values);
  const int64_t row_bytes = shape[2] * values.item_bytes;
  const bool is_aligned = values.has_packed_columns() && values.row_stride == row_bytes &&
                          (reinterpret_cast<uintptr_t>(values.data) | row_bytes) % kLineBytes == 0;
  // Each panel takes memory after the one before it has been written, so `out` must be new.
  return fold.rows.has_storage() && fold.term == Term::Value && fold.out_is_new && shape[0] == 1 &&
         (!fold.weights.has_storage() || fold.weights.shape()[1] == 1) &&
         shape[1] <= highest<int32_t>() && row_bytes >= kLineBytes &&
         (row_bytes > tuning::kPanelBytes || !is_aligned);
}

void fold_panels(const Fold& fold, const Groups& groups, bool skips_absent) {
  Fold part = fold;
  part.rows = part.grouped_rows = narrow_rows(fold, groups);
  if (fold.weights.has_storage()) part.weights = in_group_order(fold.weights, groups);
  const Groups in_order = {.size = groups.size, .offsets = groups.offsets, .keys = groups.keys};
  if (groups.keys.has_storage() && !skips_absent) write_absent_keys(fold);

  const int64_t length = fold.values.shape()[1];
  const int64_t width = fold.values.shape()[2];
  const int64_t item_bytes = itemsize(fold.values.dtype());
  const int64_t step = tuning::kPanelBytes / item_bytes;
  const Tensor buffer = allocate_scratch({1, length, step}, fold.values.dtype());
  for (int64_t first = 0; first < width; first += step) {
    const int64_t columns = std::min(step, width - first);
    const int64_t stride = ceil_div(columns * item_bytes, kLineBytes) * kLineBytes;
    part.values = buffer.view({1, length, columns}, {0, stride, item_bytes});
    copy(narrow(fold.values, 2, first, columns), part.values);
    part.out = narrow(fold.out, 2, first, columns);
    fold_grouped(part, in_order, skips_absent || groups.keys.has_storage());
  }
}

}  // namespace keyfold::cpu
