#include "cpu/fold/elements.h"

#include <atomic>

#include "core/arrays/layout.h"
#include "cpu/kernels.h"
#include "cpu/rows/convert.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

/// Some columns of some of the outer * length rows of the indices.
struct Share {
  int64_t first_row;
  int64_t end_row;
  int64_t first_column;
  int64_t end_column;
};

/// Reads the layout off the scales, from the last axis to the first.
std::optional<Elements> elements_of(const Tuples& tuples) {
  if (tuples.limits.size() != 1 || tuples.base != 0) return std::nullopt;
  Elements layout = {.indices = tuples.indices, .limit = tuples.limits[0]};
  int axis = tuples.position_scales.size() - 1;
  const auto has_scale = [&](int64_t scale) {
    return axis >= 0 && tuples.position_scales[axis] == scale;
  };
  const Shape& shape = tuples.indices.shape();
  while (layout.inner < tuples.scales[0] && has_scale(layout.inner)) layout.inner *= shape[axis--];
  if (has_scale(0)) layout.length = shape[axis--];
  while (has_scale(layout.limit * layout.lines())) layout.outer *= shape[axis--];
  if (axis >= 0 || layout.inner != tuples.scales[0]) return std::nullopt;
  return layout;
}

/// Calls f(position in indices, place in data) in order, until it or an index fails.
template <class Id, class F>
bool visit_typed(const Elements layout, const Share share, F f) {
  const Id* const ids = layout.indices.data_as<Id>();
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
bool visit(const Elements& layout, bool exclusive, F f) {
  const int64_t rows = layout.outer * layout.length;
  const int64_t row_parts = exclusive ? layout.outer : rows;
  const int64_t column_parts = layout.inner / tuning::kElementColumnsPerWorker;
  const int workers =
      static_cast<int>(std::min<int64_t>(workers_for(layout.indices.size(), tuning::kIdsPerWorker),
                                         std::max(row_parts, column_parts)));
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
bool move(const Elements& layout, const Tensor& from, const Tensor& to) {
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
bool combine(const Elements& layout, Combine kind, const Tensor& updates, const Tensor& out) {
  const auto run = [&]<Combine kCombine>() {
    const auto f = [in = updates.data_as<T>(), to = out.data_as<T>()](int64_t position,
                                                                      int64_t place) {
      to[place] = Reduction<kCombine, T>::apply(to[place], in[position]);
      return true;
    };
    return visit(layout, true, f);
  };
  return visit_combine(kind, run);
}

/// Whether every index is in range and, if the order matters, a plain loop is the promised fold.
bool loop_is_right(const Elements& layout, bool ordered, int64_t data_size) {
  if (!ordered || layout.length <= kBlock) {
    return visit(layout, false, [](int64_t, int64_t) { return true; });
  }
  if (data_size / tuning::kMostDataPerUpdate > layout.indices.size()) return false;
  static_assert(kBlock == 256, "a count fails when it wraps");
  const Scratch<uint8_t> counts(data_size, /*zeroed=*/true);
  return visit(layout, true,
               [count = counts.data()](int64_t, int64_t place) { return ++count[place] != 0; });
}

auto* combiner_for(DType dtype) {
  return dtype == DType::Float32   ? combine<float>
         : dtype == DType::Float64 ? combine<double>
         : dtype == DType::Int32   ? combine<int32_t>
         : dtype == DType::Int64   ? combine<int64_t>
                                   : nullptr;
}

}  // namespace

std::optional<Elements> find_elements(Keys keys, const Tensor& by_position, const Tensor& by_key) {
  const Shape& shape = by_position.shape();
  if (shape[0] != 1 || shape[2] != 1 || by_position.size() == 0 || by_key.size() == 0 ||
      !by_position.is_contiguous() || !by_key.is_contiguous() || itemsize(by_key.dtype()) > 8) {
    return std::nullopt;
  }
  const auto is_readable = [](const Tensor& indices, const IdRule& rule) {
    return (indices.dtype() == DType::Int32 || indices.dtype() == DType::Int64) &&
           indices.is_contiguous() && rule.wrap;
  };
  if (const Ids* ids = keys.as<Ids>(); ids != nullptr && is_readable(ids->values, ids->rule)) {
    return Elements{.indices = ids->values, .length = shape[1], .limit = ids->rule.limit};
  }
  const auto* tuples = keys.as<Tuples>();
  if (tuples == nullptr || !is_readable(tuples->indices, tuples->rule)) return std::nullopt;
  return elements_of(*tuples);
}

bool has_element_loop(DType dtype) { return combiner_for(dtype) != nullptr; }

bool try_gather_elements(const Elements& elements, const Tensor& data, const Tensor& out) {
  return move<false>(elements, data, out);
}

bool try_assign_elements(const Elements& elements, const Assign& assign) {
  if (!loop_is_right(elements, false, assign.out.size())) return false;
  copy(assign.start, assign.out);
  return move<true>(elements, assign.updates, assign.out);
}

bool try_fold_elements(const Elements& elements, const Fold& fold) {
  const bool ordered = is_float(fold.out.dtype()) && !is_extreme(fold.combine);
  if (!loop_is_right(elements, ordered, fold.out.size())) return false;
  copy(fold.start, fold.out);
  return combiner_for(fold.out.dtype())(elements, fold.combine, fold.values, fold.out);
}

}  // namespace keyfold::cpu
