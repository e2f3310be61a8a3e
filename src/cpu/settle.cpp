#include "cpu/kernels.h"
#include "cpu/rows/tile_math.h"
#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

constexpr int64_t kTile = 512;

std::byte* element_at(const Tensor& vector, int64_t index) {
  return vector.data<std::byte>() + index * vector.strides()[0];
}

void load(const Tensor& vector, int64_t first, int64_t n, DType dtype, void* to) {
  converter(vector.dtype(), dtype)(element_at(vector, first), vector.strides()[0], to,
                                   itemsize(dtype), n);
}

void compute(const Settle& settle, int64_t first, int64_t n, const int64_t* counts) {
  const DType dtype = settle.totals.dtype();
  const int64_t bytes = itemsize(dtype);
  std::array<Complex<double>, kTile> totals;
  load(settle.totals, first, n, dtype, totals.data());
  if (settle.averages) {
    divide_rows(packed_rows(totals.data(), dtype, bytes, bytes), counts, settle.correction, n, 1);
  } else if (settle.divisors.has_storage()) {
    std::array<double, kTile> divisors;
    load(settle.divisors, first, n, dtype, divisors.data());
    divide_function(dtype)(totals.data(), divisors.data(), n);
  }
  if (settle.finish != Finish::None) {
    const void* centers = settle.center.has_storage() ? element_at(settle.center, first) : nullptr;
    tile_function(settle.finish, dtype)(totals.data(), centers, n);
  }
  converter(dtype, settle.out.dtype())(totals.data(), bytes, element_at(settle.out, first),
                                       itemsize(settle.out.dtype()), n);
}

void settle_tile(const Settle& settle, int64_t first, int64_t n) {
  std::array<int64_t, kTile> counts;
  std::byte* const out = element_at(settle.out, first);
  if (settle.counts.has_storage()) load(settle.counts, first, n, DType::Int64, counts.data());
  if (settle.computes()) {
    compute(settle, first, n, counts.data());
  } else {
    load(settle.totals, first, n, settle.out.dtype(), out);
  }
  if (!settle.counts.has_storage()) return;
  visit_width(itemsize(settle.out.dtype()), [&]<int64_t kBytes>() {
    for (int64_t i = 0; i < n; ++i) {
      if (counts[i] == settle.nothing) memcpy(out + i * kBytes, &settle.fill, kBytes);
    }
  });
}

}  // namespace

void settle(const Settle& settle) {
  const int64_t size = settle.out.size();
  parallel_ranges(workers_for(size, tuning::kIdsPerWorker), size,
                  [&](int, int64_t begin, int64_t end) {
                    for (; begin < end; begin += kTile)
                      settle_tile(settle, begin, std::min(kTile, end - begin));
                  });
}

}  // namespace keyfold::cpu
