// Scatters in which the last update wins.
#include "core/arrays/layout.h"
#include "cpu/fold/choose.h"
#include "cpu/fold/elements.h"
#include "cpu/kernels.h"
#include "cpu/keys/filter.h"
#include "cpu/keys/groups.h"
#include "cpu/keys/reader.h"
#include "cpu/rows/rows.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

void copy_start(const Assign& assign) {
  if (!same_view(assign.start, assign.out)) copy(assign.start, assign.out);
}

template <int64_t kBytes>
void store_picked(const Rows& updates, const Rows& out, const uint32_t* keys, const uint32_t* picks,
                  int64_t count) {
  const Rows from = updates;
  const Rows to = out;
  for (int64_t i = 0; i < count; ++i) {
    memcpy(to.at(0, keys[i]), from.at(0, picks[i]), kBytes);
  }
}

/// Single elements are stored in input order, each worker taking those in its range of keys.
void assign_scalars(const Assign& assign, const Ids& ids) {
  const int64_t n = ids.values.size();
  const int workers = workers_for(n, tuning::kAssignmentsPerWorker);
  const KeyReader<uint32_t> reader(ids);
  const Scratch<uint32_t> keys(n);
  parallel_ranges(workers, n, [&](int, int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += kKeyTile) {
      reader.read(first, std::min(kKeyTile, end - first), &keys[first]);
    }
  });
  copy_start(assign);

  const Rows updates(assign.updates);
  const Rows out(assign.out);
  const auto store =
      visit_width(out.item_bytes, []<int64_t kBytes>() { return &store_picked<kBytes>; });
  const KeyFilter filter = key_filter(DType::UInt32);
  parallel_ranges(workers, ids.rule.limit, [&](int, int64_t low, int64_t high) {
    std::array<uint32_t, kKeyTile + 8> own_keys;
    std::array<uint32_t, kKeyTile + 8> picks;
    for (int64_t first = 0; first < n; first += kKeyTile) {
      const int64_t count = filter({&keys[first], nullptr, std::min(kKeyTile, n - first)},
                                   static_cast<uint32_t>(ids.rule.limit) + 1,
                                   KeyRange::between(low, high), {own_keys.data(), picks.data()});
      store(starting_at(updates, 0, first), out, own_keys.data(), picks.data(), count);
    }
  });
}

/// Rows are grouped first, so that only the winners move.
void assign_rows(const Assign& assign, const Ids& ids) {
  const Groups groups = group(ids, GroupLayout::Any);
  if (assign.out.size() == 0) return;
  copy_start(assign);
  const Rows updates(assign.updates);
  const Rows out(assign.out);
  const Converter move = converter(out.dtype, out.dtype);
  const int64_t* offsets = groups.offsets.data_as<int64_t>();
  const int64_t inner = assign.out.shape()[2];
  const int64_t rows = assign.out.shape()[0] * groups.count();
  const int workers = workers_for(rows * (inner * out.item_bytes + tuning::kRowOverheadBytes),
                                  tuning::kRowBytesPerWorker);
  parallel_ranges(workers, rows, [&](int, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t outer = row / groups.count();
      const int64_t each = row % groups.count();
      if (offsets[each] == offsets[each + 1]) continue;
      move(updates.at(outer, position_at(groups, offsets[each + 1] - 1)), updates.column_stride,
           out.at(outer, key_of(groups, each)), out.column_stride, inner);
    }
  });
}

}  // namespace

void assign(const Assign& assign, Keys keys) {
  const auto elements = find_elements(keys, assign.updates, assign.out);
  if (elements && suits_element_loop(elements->lines(), elements->length) &&
      try_assign_elements(*elements, assign)) {
    return;
  }
  const Shape& shape = assign.out.shape();
  const Ids ids = backend().ids_of(keys, shape[1]);
  if (shape[0] == 1 && shape[2] == 1 && ids.rule.limit <= highest<int32_t>()) {
    return assign_scalars(assign, ids);
  }
  assign_rows(assign, ids);
}

}  // namespace keyfold::cpu
