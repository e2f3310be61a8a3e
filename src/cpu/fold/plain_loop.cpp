#include "cpu/fold/plain_loop.h"

#include "core/arrays/layout.h"
#include "cpu/fold/table_terms.h"
#include "cpu/kernels.h"
#include "cpu/rows/tile_math.h"
#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

// Neighbouring slices take turns, so that a repeated key does not wait for its own last update.
constexpr int64_t kSlicesAtOnce = 4;
constexpr int64_t kTileElements = 2048;
constexpr int64_t kLeastElementsAhead = 512;

struct Update {
  uint32_t position;
  uint32_t key;
};

template <class R, int64_t kSlices, class T>
void update_slices(std::span<const Update> updates, const T* values, int64_t stride, T* out,
                   int64_t keys) {
  const int64_t ahead = std::max(kSlices * stride, kLeastElementsAhead);
  for (const Update update : updates) {
    // Several short streams at once are more than the processor's prefetcher follows.
    prefetch(values, (ahead + kSlices * update.position) * int64_t{sizeof(T)});
#pragma GCC unroll 4
    for (int64_t slice = 0; slice < kSlices; ++slice) {
      T& cell = out[slice * keys + update.key];
      cell = R::apply(cell, values[slice * stride + update.position]);
    }
  }
}

template <class R>
void fold_slices(const Fold& fold, std::span<const Update> updates,
                 std::span<const int32_t> counts) {
  using T = typename R::Value;
  const int64_t slices = fold.out.shape()[0];
  const int64_t keys = std::ssize(counts);
  const int64_t stride = fold.values.strides()[0] / int64_t{sizeof(T)};
  const int64_t cost = fold.values.shape()[1] + keys;
  const int64_t tile =
      std::min(ceil_div(kTileElements, cost * kSlicesAtOnce) * kSlicesAtOnce, slices);

  T absent;
  memcpy(&absent, fold.fill.bytes.data(), sizeof(T));
  std::vector<T> fresh;
  std::vector<T> divisors;
  for (int64_t slice = 0; slice < tile; ++slice) {
    for (const int32_t count : counts) {
      fresh.push_back(count > 0 ? R::identity() : absent);
      if (fold.averages) divisors.push_back(static_cast<T>(std::max(count, 1)));
    }
  }
  const T* start = fold.start.has_storage() ? fold.start.data_as<T>() : nullptr;
  const int workers = workers_for(slices * cost, tuning::kTableUpdatesPerWorker);
  parallel_ranges(workers, slices, [&](int, int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += tile) {
      const int64_t n = std::min(tile, end - first);
      const T* values = fold.values.data_as<T>() + first * stride;
      T* out = fold.out.data_as<T>() + first * keys;
      memmove(out, start != nullptr ? start + first * keys : fresh.data(), n * keys * sizeof(T));
      int64_t slice = 0;
      for (; slice + kSlicesAtOnce <= n; slice += kSlicesAtOnce) {
        update_slices<R, kSlicesAtOnce>(updates, values + slice * stride, stride,
                                        out + slice * keys, keys);
      }
      for (; slice < n; ++slice) {
        update_slices<R, 1>(updates, values + slice * stride, stride, out + slice * keys, keys);
      }
      if (fold.averages) divide_function(fold.accumulator)(out, divisors.data(), n * keys);
    }
  });
}

}  // namespace

bool has_plain_loop(const Fold& fold) {
  const Rows values(fold.values);
  const Shape& shape = fold.values.shape();
  return shape[0] > 1 && shape[2] == 1 && takes_plain_values(fold) && fold.finish == Finish::None &&
         fold.correction == 0 && values.row_stride == values.item_bytes &&
         (values.dtype == DType::Float32 || values.dtype == DType::Float64) &&
         fold.accumulator == values.dtype && fold.out.dtype() == values.dtype &&
         fold.out.is_contiguous() && (!fold.start.has_storage() || fold.start.is_contiguous()) &&
         fold.out.size() > 0 && std::max(shape[1], fold.out.shape()[1]) <= highest<int32_t>();
}

bool try_plain_loop(const Fold& fold, Keys keys) {
  const Tensor located = backend().locate(keys);
  const bool is_ordered = !is_extreme(fold.combine);
  std::vector<Update> updates;
  std::vector<int32_t> counts(fold.out.shape()[1]);
  for (int64_t position = 0; position < located.size(); ++position) {
    const int64_t key = located.data_as<int64_t>()[position];
    if (key == kDropped) continue;
    if (++counts[key] > kBlock && is_ordered) return false;
    updates.push_back({static_cast<uint32_t>(position), static_cast<uint32_t>(key)});
  }
  visit_real(fold.accumulator, [&]<class T>() {
    visit_combine(fold.combine, [&]<Combine kCombine>() {
      fold_slices<Reduction<kCombine, T>>(fold, updates, counts);
    });
  });
  return true;
}

}  // namespace keyfold::cpu
