// Scatters in which the last update wins.
#include "core/arrays/layout.h"
#include "cpu/fold/choose.h"
#include "cpu/fold/elements.h"
#include "cpu/kernels.h"
#include "cpu/keys/filter.h"
#include "cpu/keys/groups.h"
#include "cpu/keys/partition.h"
#include "cpu/keys/reader.h"
#include "cpu/rows/rows.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

constexpr int64_t kSwappedColumns = 128;

template <int64_t kBytes>
void store_picked(const Rows& updates, const Rows& out, const uint32_t* keys, const uint32_t* picks,
                  int64_t count) {
  const Rows from = updates;
  const Rows to = out;
  for (int64_t i = 0; i < count; ++i) {
    memcpy(to.at(0, keys[i]), from.at(0, picks[i]), kBytes);
  }
}

template <int64_t kBytes>
void store_piece(const Rows& out, const Partition::Piece& piece) {
  const Rows to = out;
  const auto [keys, items, size] = piece;
  for (int64_t i = 0; i < size; ++i) memcpy(to.at(0, keys[i]), items + i * kBytes, kBytes);
}

/// Single elements are stored in input order, each of many workers taking some buckets of keys.
void assign_partitioned(const Assign& assign, const Ids& ids, int workers) {
  const Rows updates(assign.updates);
  const Rows out(assign.out);
  Partition partition(ids, out.item_bytes, workers, {});
  largest_key(ids);  // A bad id must be found before the first round writes.
  copy(assign.start, assign.out);
  const auto store =
      visit_width(out.item_bytes, []<int64_t kBytes>() { return &store_piece<kBytes>; });
  const auto place = [&](const Partition::Placement& tile) {
    place_rows(updates.at(0, tile.first), updates.row_stride, out.item_bytes, tile.slots, tile.size,
               tile.items);
  };
  while (partition.next_round(place)) {
    parallel_tasks(workers, partition.cold_buckets(), [&](int, int64_t bucket) {
      partition.for_each_piece(static_cast<int>(bucket),
                               [&](const Partition::Piece& piece) { store(out, piece); });
    });
  }
}

/// The same on few workers, each of which reads all keys and takes those in its range.
void assign_key_ranges(const Assign& assign, const Ids& ids, int workers) {
  const int64_t n = ids.values.size();
  const KeyReader<uint32_t> reader(ids);
  const Scratch<uint32_t> keys(n);
  parallel_ranges(workers, n, [&](int, int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += kKeyTile) {
      reader.read(first, std::min(kKeyTile, end - first), &keys[first]);
    }
  });
  copy(assign.start, assign.out);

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
  copy(assign.start, assign.out);
  const Shape& shape = assign.out.shape();
  const bool swaps = shape[0] > shape[2] &&
                     shape[2] * itemsize(assign.out.dtype()) <= tuning::kWidestSwappedRowBytes;
  const Rows updates(swaps ? swap_outer_and_inner(assign.updates) : assign.updates);
  const Rows out(swaps ? swap_outer_and_inner(assign.out) : assign.out);
  const int64_t width = shape[swaps ? 0 : 2];
  // Swapped rows share their cache lines, so they move in pieces that stay in the cache.
  const int64_t piece = swaps ? kSwappedColumns : width;
  const int64_t pieces = ceil_div(width, piece);
  const Converter move = converter(out.dtype, out.dtype);
  const int64_t* offsets = groups.offsets.data_as<int64_t>();
  const int64_t moves = shape[swaps ? 2 : 0] * pieces * groups.count();
  const int workers =
      workers_for(moves * (std::min(piece, width) * out.item_bytes + tuning::kRowOverheadBytes),
                  tuning::kRowBytesPerWorker);
  parallel_ranges(workers, moves, [&](int, int64_t begin, int64_t end) {
    for (int64_t line = begin < end ? begin / groups.count() : 0; begin < end; ++line) {
      const int64_t outer = line / pieces;
      const int64_t column = line % pieces * piece;
      for (int64_t each = begin - line * groups.count(); each < groups.count() && begin < end;
           ++each, ++begin) {
        if (offsets[each] == offsets[each + 1]) continue;
        move(updates.at(outer, position_at(groups, offsets[each + 1] - 1), column),
             updates.column_stride, out.at(outer, key_of(groups, each), column), out.column_stride,
             std::min(piece, width - column));
      }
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
    const int workers = workers_for(ids.values.size(), tuning::kAssignmentsPerWorker);
    return (workers > tuning::kFewWorkers ? assign_partitioned : assign_key_ranges)(assign, ids,
                                                                                    workers);
  }
  assign_rows(assign, ids);
}

}  // namespace keyfold::cpu
