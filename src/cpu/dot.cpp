#include "core/reductions/dot.h"

#include <array>
#include <numeric>

#include "cpu/kernels.h"
#include "cpu/keys/reader.h"
#include "cpu/rows/convert.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/prefetch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/dot.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/runtime/isa.h"
#include "cpu/tuning.h"

HWY_BEFORE_NAMESPACE();
namespace keyfold::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// The first `count` lanes from memory, and +0 in the others.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_first(D d, const T* from, int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  T lanes[hn::MaxLanes(D())] = {};
  std::copy_n(from, count, lanes);
  return hn::LoadU(d, lanes);
#else
  return hn::MaskedLoad(hn::FirstN(d, count), d, from);
#endif
}

/// Highway's SumOfLanes pairs the lanes differently on each instruction set.
template <class D>
HWY_INLINE hn::TFromD<D> add_by_halving([[maybe_unused]] D d, hn::Vec<D> lanes) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (hn::MaxLanes(D()) > 1) {
    const hn::Half<D> half;
    return add_by_halving(half, hn::Add(hn::LowerHalf(half, lanes), hn::UpperHalf(half, lanes)));
  }
#endif
  return hn::GetLane(lanes);
}

/// A lane starts from +0 and so is never -0: padding with +0 changes nothing, and lanes that take
/// no product may be left out. kVectors covers `depth`, or all the lanes.
template <class D, int kVectors>
HWY_INLINE void dot_heads(const void* a_row, const void* b_row, int64_t heads, int64_t depth,
                          void* out) {
  using T = hn::TFromD<D>;
  const D d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const auto* a = static_cast<const T*>(a_row);
  const auto* b = static_cast<const T*>(b_row);
  for (int64_t head = 0; head < heads; ++head, a += depth, b += depth) {
    hn::Vec<D> sums[kVectors];
    for (auto& sum : sums) sum = hn::Zero(d);
    int64_t done = 0;
    for (; done + kVectors * kLanes <= depth; done += kVectors * kLanes) {
      for (int v = 0; v < kVectors; ++v) {
        const int64_t at = done + v * kLanes;
        sums[v] = hn::Add(sums[v], hn::Mul(hn::LoadU(d, a + at), hn::LoadU(d, b + at)));
      }
    }
    for (int v = 0; v < kVectors; ++v) {
      const int64_t at = done + v * kLanes;
      if (at >= depth) continue;
      const int64_t count = std::min(kLanes, depth - at);
      sums[v] =
          hn::Add(sums[v], hn::Mul(load_first(d, a + at, count), load_first(d, b + at, count)));
    }
    for (int half = kVectors / 2; half > 0; half /= 2) {
      for (int v = 0; v < half; ++v) sums[v] = hn::Add(sums[v], sums[v + half]);
    }
    static_cast<T*>(out)[head] = add_by_halving(d, sums[0]);
  }
}

template <class D, int kVectors>
void dot_real(const void* a, const void* b, int64_t heads, int64_t depth, void* out) {
  // Short heads spend most of their time on branches, unless the depth is a constant.
  constexpr int64_t kCovered = kVectors * hn::MaxLanes(D());
  if (depth == kCovered) return dot_heads<D, kVectors>(a, b, heads, kCovered, out);
  dot_heads<D, kVectors>(a, b, heads, depth, out);
}

/// With one product in each head, the vectors run across the heads.
template <class T>
void dot_single(const void* a_row, const void* b_row, int64_t heads, int64_t /*depth*/, void* out) {
  const auto* a = static_cast<const T*>(a_row);
  const auto* b = static_cast<const T*>(b_row);
  for (int64_t head = 0; head < heads; ++head) {
    static_cast<T*>(out)[head] = T{0} + a[head] * b[head];
  }
}

template <class T>
void dot_plain(const void* a_row, const void* b_row, int64_t heads, int64_t depth, void* out) {
  const auto* a = static_cast<const T*>(a_row);
  const auto* b = static_cast<const T*>(b_row);
  for (int64_t head = 0; head < heads; ++head, a += depth, b += depth) {
    std::array<T, kDotLanes> sums = {};
    for (int64_t e = 0; e < depth; ++e) {
      sums[e % kDotLanes] = add(sums[e % kDotLanes], multiply(a[e], b[e]));
    }
    for (int half = kDotLanes / 2; half > 0; half /= 2) {
      for (int lane = 0; lane < half; ++lane) sums[lane] = add(sums[lane], sums[lane + half]);
    }
    static_cast<T*>(out)[head] = sums[0];
  }
}

/// Writes one position's dot products, from two contiguous rows of accumulators.
using RowKernel = void (*)(const void* a, const void* b, int64_t heads, int64_t depth, void* out);

RowKernel row_kernel(DType accumulator, int64_t depth) {
  if (accumulator == DType::Complex64) return dot_plain<Complex<float>>;
  if (accumulator == DType::Complex128) return dot_plain<Complex<double>>;
  if (accumulator == DType::Int32) return dot_plain<int32_t>;
  if (accumulator == DType::Int64) return dot_plain<int64_t>;
  return visit_real(accumulator, [&]<class T>() -> RowKernel {
    using Full = hn::ScalableTag<T>;
    using Short = hn::CappedTag<T, 4>;
    constexpr int64_t kLanes = hn::MaxLanes(Full());
    if (depth == 1) return dot_single<T>;
    if (depth <= 4) return dot_real<Short, 4 / hn::MaxLanes(Short())>;
    if (depth <= kLanes) return dot_real<Full, 1>;
    return depth <= 2 * kLanes ? dot_real<Full, 2> : dot_real<Full, kDotLanes / kLanes>;
  });
}

}  // namespace
}  // namespace keyfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keyfold::cpu {
namespace {

KEYFOLD_BUILDS(row_kernel);

constexpr uint64_t kNoKey = ~uint64_t{0};
constexpr int64_t kBatch = 512;           // Positions whose keys are read at once.
constexpr int64_t kMostAhead = 32;        // Positions.
constexpr int64_t kBytesAhead = 2048;     // Of each factor; about what the line buffers hold.
constexpr int64_t kMostPrefetched = 512;  // Of one row: the hardware follows a longer one itself.

/// One worker's access to a factor's rows, each as `heads` contiguous runs of accumulators.
class Factor {
 public:
  Factor(const Tensor& values, const Ids& ids, DType accumulator, int64_t heads)
      : values_(values), heads_(heads), width_(itemsize(accumulator)) {
    const int64_t outer = values.shape()[0];
    const int64_t inner = values.shape()[2];
    const int64_t stored_width = itemsize(values.dtype());
    const bool is_dense = outer == 1 && (inner == 1 || values.strides()[2] == stored_width);
    if (ids.values.has_storage()) reader_.emplace(ids, kNoKey);
    if (is_dense && reader_) prefetched_ = std::min(inner * stored_width, kMostPrefetched);
    if (is_dense && values.dtype() == accumulator) return;
    convert_ = converter(values.dtype(), accumulator);
    staged_ = allocate_memory(outer * inner, width_);
  }

  void read_keys(int64_t first, int64_t count) {
    if (reader_) return reader_->read(first, count, keys_.data());
    std::iota(keys_.begin(), keys_.begin() + count, first);
  }

  bool is_dropped(int64_t i) const { return keys_[i] == kNoKey; }

  HWY_INLINE void request(int64_t i) const {
    if (prefetched_ == 0 || is_dropped(i)) return;
    const std::byte* row = stored_row(i);
    for (int64_t line = 0; line < prefetched_; line += kLineBytes) prefetch(row, line);
    prefetch(row, prefetched_ - 1);
  }

  const void* row(int64_t i) const {
    if (convert_ == nullptr) return stored_row(i);
    stage(stored_row(i), static_cast<std::byte*>(staged_.get()));
    return staged_.get();
  }

 private:
  const std::byte* stored_row(int64_t i) const {
    return values_.data<std::byte>() + static_cast<int64_t>(keys_[i]) * values_.strides()[1];
  }

  /// From (outer, heads, depth) to (heads, outer, depth), in the longest runs that there are.
  void stage(const std::byte* from, std::byte* to) const {
    const int64_t outer = values_.shape()[0];
    const int64_t inner = values_.shape()[2];
    const int64_t across = values_.strides()[0];
    const int64_t along = values_.strides()[2];
    if (outer == 1) return convert_(from, along, to, width_, inner);
    const int64_t depth = inner / heads_;
    for (int64_t head = 0; head < heads_; ++head) {
      const std::byte* source = from + head * depth * along;
      std::byte* target = to + head * outer * depth * width_;
      for (int64_t run = 0; run < std::min(outer, depth); ++run) {
        if (depth >= outer) {
          convert_(source + run * across, along, target + run * depth * width_, width_, depth);
        } else {
          convert_(source + run * along, across, target + run * width_, depth * width_, outer);
        }
      }
    }
  }

  const Tensor& values_;
  std::optional<KeyReader<uint64_t>> reader_;
  int64_t heads_;
  int64_t width_;
  int64_t prefetched_ = 0;
  Converter convert_ = nullptr;
  Memory staged_;
  std::array<uint64_t, kBatch + kMostAhead> keys_;
};

void dot_range(const Dot& dot, int64_t begin, int64_t end) {
  const int64_t heads = dot.out.shape()[1];
  const int64_t depth = dot.a.shape()[0] * (dot.a.shape()[2] / heads);
  const int64_t out_bytes = heads * itemsize(dot.accumulator);
  const int64_t ahead = std::clamp<int64_t>(kBytesAhead / (out_bytes * depth), 2, kMostAhead);
  const auto kernel = KEYFOLD_DISPATCH(row_kernel)(dot.accumulator, depth);
  Factor a(dot.a, dot.a_ids, dot.accumulator, heads);
  Factor b(dot.b, dot.b_ids, dot.accumulator, heads);
  for (int64_t first = begin; first < end; first += kBatch) {
    const int64_t known = std::min(kBatch + ahead, end - first);
    a.read_keys(first, known);
    b.read_keys(first, known);
    for (int64_t i = 0; i < std::min(kBatch, known); ++i) {
      if (i + ahead < known) {
        a.request(i + ahead);
        b.request(i + ahead);
      }
      std::byte* out = dot.out.data<std::byte>() + (first + i) * out_bytes;
      if (a.is_dropped(i) || b.is_dropped(i)) {
        memset(out, 0, out_bytes);
      } else {
        kernel(a.row(i), b.row(i), heads, depth, out);
      }
    }
  }
}

}  // namespace

void dot(const Dot& dot) {
  const int64_t positions = dot.out.shape()[0];
  const int64_t products = dot.a.shape()[0] * dot.a.shape()[2];
  if (dot.out.size() == 0) return;
  if (products == 0) return fill(dot.out, Element{});
  const int64_t grain = std::max<int64_t>(tuning::kProductsPerWorker / (products + 8), 1);
  parallel_ranges(workers_for(positions, grain), positions,
                  [&](int /*worker*/, int64_t begin, int64_t end) { dot_range(dot, begin, end); });
}

}  // namespace keyfold::cpu
#endif
