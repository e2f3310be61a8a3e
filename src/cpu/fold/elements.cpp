// ScatterElements and GatherElements straight from the indices, without an array of keys.
#include "cpu/kernels.h"

#include <atomic>
#include <optional>

#include "core/arrays/layout.h"
#include "core/reductions/combine.h"
#include "cpu/kernels.h"
#include "cpu/keys/reader.h"
#include "cpu/rows/convert.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/parallel.h"

namespace keyfold::cpu {
namespace {

/// Workers that share rows get at least this many columns each, so that few cache lines are shared.
constexpr int64_t kFewestColumns = 32;
/// Counting takes a byte for each element of data, which is not worth it for far fewer updates.
constexpr int64_t kMostDataPerUpdate = 16;

/// Indices shaped (outer, length, inner) into data shaped (outer, limit, inner), both row-major.
struct Layout {
  const Tensor& indices;
  int64_t outer;
  int64_t length;
  int64_t limit;
  int64_t inner;
};

/// Some columns of some of the outer * length rows of the indices.
struct Share {
  int64_t first_row;
  int64_t end_row;
  int64_t first_column;
  int64_t end_column;
};

std::optional<Layout> find_layout(const Tensor& data, const Tensor& indices, int64_t axis,
                                  std::initializer_list<const Tensor*> arrays) {
  const auto is_plain = [](const Tensor* t) { return t->is_contiguous() && is_aligned(*t); };
  const bool has_common_ids = indices.dtype() == DType::Int32 || indices.dtype() == DType::Int64;
  if (!has_common_ids || indices.size() == 0 ||
      !std::all_of(arrays.begin(), arrays.end(), is_plain)) {
    return std::nullopt;
  }
  const int along = static_cast<int>(axis < 0 ? axis + data.rank() : axis);
  Layout layout = {indices, 1, indices.shape()[along], data.shape()[along], 1};
  for (int other = 0; other < data.rank(); ++other) {
    if (other == along) continue;
    if (indices.shape()[other] != data.shape()[other]) return std::nullopt;
    (other < along ? layout.outer : layout.inner) *= data.shape()[other];
  }
  return layout;
}

/// Calls f(position in indices, place in data) in order, until it or an index fails.
template <class Id, class F>
bool visit_typed(const Layout layout, const Share share, F f) {
  const Id* const ids = layout.indices.data<Id>();
  const auto limit = static_cast<uint64_t>(layout.limit);
  const auto step = [&](int64_t position, int64_t base, int64_t scale) {
    auto key = static_cast<uint64_t>(int64_t{ids[position]});
    if (key >= limit) [[unlikely]] {
      key += limit;
      if (key >= limit) return false;
    }
    return f(position, base + static_cast<int64_t>(key) * scale);
  };
  for (int64_t outer = share.first_row / layout.length, row = share.first_row; row < share.end_row;
       ++outer) {
    const int64_t end = std::min(share.end_row, (outer + 1) * layout.length);
    const int64_t base = outer * layout.limit * layout.inner;
    if (layout.inner == 1) {
#pragma GCC unroll 4
      for (; row < end; ++row) {
        if (!step(row, base, 1)) return false;
      }
    }
    for (; row < end; ++row) {
      for (int64_t column = share.first_column; column < share.end_column; ++column) {
        if (!step(row * layout.inner + column, base + column, layout.inner)) return false;
      }
    }
  }
  return true;
}

/// With `exclusive`, each place belongs to one worker, who meets its positions in order.
template <class F>
bool visit(const Layout& layout, bool exclusive, F f) {
  const int64_t rows = layout.outer * layout.length;
  const int64_t row_parts = exclusive ? layout.outer : rows;
  const int64_t column_parts = layout.inner / kFewestColumns;
  const int workers = static_cast<int>(std::min<int64_t>(
      workers_for(layout.indices.size(), kIdsPerWorker), std::max(row_parts, column_parts)));
  std::atomic<bool> done = true;
  const bool by_rows = row_parts >= workers;
  parallel_ranges(
      workers, by_rows ? row_parts : layout.inner, [&](int, int64_t begin, int64_t end) {
        const int64_t unit = rows / row_parts;
        const Share share =
            by_rows ? Share{begin * unit, end * unit, 0, layout.inner} : Share{0, rows, begin, end};
        const bool narrow = layout.indices.dtype() == DType::Int32;
        if (!(narrow ? visit_typed<int32_t, F> : visit_typed<int64_t, F>)(layout, share, f))
          done = false;
      });
  return done;
}

/// Moves elements of one width, with no regard to their type.
template <bool kScatter>
bool move(const Layout& layout, const Tensor& from, const Tensor& to) {
  const auto run = [&]<size_t kBytes>() {
    const auto f = [in = from.data<std::byte>(), out = to.data<std::byte>()](int64_t position,
                                                                             int64_t place) {
      memcpy(out + (kScatter ? place : position) * kBytes,
             in + (kScatter ? position : place) * kBytes, kBytes);
      return true;
    };
    return visit(layout, kScatter, f);
  };
  switch (itemsize(from.dtype())) {
    case 1: return run.template operator()<1>();
    case 2: return run.template operator()<2>();
    case 4: return run.template operator()<4>();
    default: return run.template operator()<8>();
  }
}

template <class T>
bool combine(const Layout& layout, Reduce reduce, const Tensor& updates, const Tensor& out) {
  const auto run = [&]<Combine kCombine>() {
    const auto f = [in = updates.data<T>(), to = out.data<T>()](int64_t position, int64_t place) {
      to[place] = Reduction<kCombine, T>::apply(to[place], in[position]);
      return true;
    };
    return visit(layout, true, f);
  };
  switch (reduce) {
    case Reduce::Sum: return run.template operator()<Combine::Sum>();
    case Reduce::Prod: return run.template operator()<Combine::Prod>();
    case Reduce::Min: return run.template operator()<Combine::Min>();
    default: return run.template operator()<Combine::Max>();
  }
}

/// Whether every index is in range and, if the order matters, a plain loop is the promised fold.
bool loop_is_right(const Layout& layout, bool ordered, int64_t data_size) {
  if (!ordered || layout.length <= kBlock) {
    return visit(layout, false, [](int64_t, int64_t) { return true; });
  }
  if (data_size / kMostDataPerUpdate > layout.indices.size()) return false;
  static_assert(kBlock == 256, "a count fails when it wraps");
  const Scratch<uint8_t> counts(data_size, /*zeroed=*/true);
  return visit(layout, true,
               [count = counts.data()](int64_t, int64_t place) { return ++count[place] != 0; });
}

}  // namespace

bool try_gather_elements(const Tensor& data, const Tensor& indices, int64_t axis,
                         const Tensor& out) {
  const auto layout = find_layout(data, indices, axis, {&data, &indices, &out});
  return layout && itemsize(data.dtype()) <= 8 && move<false>(*layout, data, out);
}

bool try_scatter_elements(const Tensor& data, const Tensor& indices, const Tensor& updates,
                          Reduce reduce, int64_t axis, const Tensor& out) {
  const auto layout = find_layout(data, indices, axis, {&indices, &updates, &out});
  const DType dtype = data.dtype();
  auto* combiner = dtype == DType::Float32   ? combine<float>
                   : dtype == DType::Float64 ? combine<double>
                   : dtype == DType::Int32   ? combine<int32_t>
                   : dtype == DType::Int64   ? combine<int64_t>
                                             : nullptr;
  if (!layout || (reduce == Reduce::None ? itemsize(dtype) > 8 : combiner == nullptr)) return false;
  // Indices along the only axis are keys already, and the general kernels share them out.
  if (layout->outer * layout->inner == 1 && layout->length > kBlock) return false;
  const bool ordered = is_float(dtype) && (reduce == Reduce::Sum || reduce == Reduce::Prod);
  if (!loop_is_right(*layout, ordered, data.size())) return false;
  if (!same_view(data, out)) copy(data, out);
  return reduce == Reduce::None ? move<true>(*layout, updates, out)
                                : combiner(*layout, reduce, updates, out);
}

}  // namespace keyfold::cpu
