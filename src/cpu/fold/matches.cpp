#include "cpu/fold/matches.h"

#include "cpu/fold/table.h"
#include "cpu/fold/table_terms.h"
#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

/// Read as unsigned, this is later than any position. It is also the usual fill.
constexpr int64_t kNoMatch = -1;

void keep_least(int64_t& cell, uint64_t position) {
  const std::atomic_ref least(reinterpret_cast<uint64_t&>(cell));
  uint64_t seen = least.load(std::memory_order_relaxed);
  while (position < seen &&
         !least.compare_exchange_weak(seen, position, std::memory_order_relaxed)) {
  }
}

template <class T, bool kScalars>
void match_share(const Fold& values, const Ids& ids, int64_t begin, int64_t end,
                 int64_t* positions) {
  const int64_t width = kScalars ? 1 : values.out.shape()[2];
  const auto last = static_cast<uint32_t>(ids.rule.limit - 1);
  const KeyReader<uint32_t> reader(ids);
  const TermReader terms(values, width);
  TermTile tile;
  std::array<uint32_t, kKeyTile + kCellsAhead> keys = {};
  std::array<uint32_t, kKeyTile> matches;
  for (int64_t first = begin; first < end; first += terms.most_read()) {
    const int64_t n = std::min(terms.most_read(), end - first);
    reader.read(first, n, keys.data());
    const T* rows = reinterpret_cast<const T*>(terms.read(first, n, keys.data(), tile));
    for (int64_t column = 0; column < width; ++column) {
      const T* extremes = values.center.data_as<T>() + column;
      int64_t count = 0;
      const auto fetch = [=](int64_t i) {
        reader.fetch_ahead(first + i);
        prefetch(rows + i * width, kKeyTile * width * int64_t{sizeof(T)});
      };
      for_each_by_lines(n, fetch, [&](int64_t i) {
        prefetch(extremes, keys[i + kCellsAhead] * width * int64_t{sizeof(T)});
        const T extreme = extremes[std::min(keys[i], last) * width];
        matches[count] = static_cast<uint32_t>(i);
        count += matches_extreme(rows[i * width + column], extreme) ? 1 : 0;
      });
      for (int64_t i = 0; i < count; ++i)
        prefetch(positions, (keys[matches[i]] * width + column) * 8);
      for (int64_t i = 0; i < count; ++i) {
        const uint32_t key = keys[matches[i]];
        if (key <= last) keep_least(positions[key * width + column], first + matches[i]);
      }
    }
  }
}

}  // namespace

void fold_matches(const Fold& fold, const Ids& ids, int workers) {
  Fold values = fold;
  values.term = Term::Value;
  values.accumulator = fold.center.dtype();
  const auto match_as = [&]<class T>() {
    return fold.out.shape()[2] == 1 ? &match_share<T, true> : &match_share<T, false>;
  };
  const auto match = is_float(values.accumulator)        ? visit_real(values.accumulator, match_as)
                     : itemsize(values.accumulator) == 4 ? match_as.operator()<int32_t>()
                                                         : match_as.operator()<int64_t>();

  const bool in_place = can_fold_in_place(fold);
  const Tensor table = in_place ? fold.out : allocate_scratch(fold.out.shape(), DType::Int64);
  auto* const positions = table.data_as<int64_t>();
  const int fillers = workers_for(table.size(), tuning::kIdsPerWorker);
  parallel_ranges(fillers, table.size(), [&](int, int64_t begin, int64_t end) {
    std::fill(positions + begin, positions + end, kNoMatch);
  });
  parallel_ranges(workers, ids.values.size(), [&](int, int64_t begin, int64_t end) {
    match(values, ids, begin, end, positions);
  });

  int64_t fill = 0;
  converter(fold.out.dtype(), DType::Int64)(fold.fill.bytes.data(), 0, &fill, 0, 1);
  if (fill != kNoMatch) {
    parallel_ranges(fillers, table.size(), [&](int, int64_t begin, int64_t end) {
      std::replace(positions + begin, positions + end, kNoMatch, fill);
    });
  }
  if (!in_place) copy(table, fold.out);
}

}  // namespace keyfold::cpu
