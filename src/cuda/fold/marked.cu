// Folds that decide for each value what it contributes.
#include "cuda/fold/launch.h"

namespace keyfold::cuda {
namespace {

template <class R>
struct MarkedReader {
  using Value = typename R::Value;

  __device__ static Value fold_span(const FoldLevel& level, const Span& span, const Cell& cell,
                                    Value total) {
    const FoldSource& source = level.source;
    for (int64_t entry = span.begin; entry < span.end; ++entry) {
      const int64_t position = source.order[entry];
      const int64_t row = source.rows[source.rows_are_grouped ? entry : position];
      const bool is_masked =
          source.where.data != nullptr && *source.where.at(cell.o, row, cell.j) == std::byte{0};
      total = R::apply(total, is_masked ? R::identity() : contribution(level, cell, position, row));
    }
    return total;
  }

  __device__ static Value contribution(const FoldLevel& level, const Cell& cell, int64_t position,
                                       int64_t row) {
    const FoldSource& source = level.source;
    if constexpr (std::is_same_v<Value, int64_t>) {
      if (is_mark(source.term)) {
        // Each of these types keeps apart any two values that a narrower one of its kind does.
        if (is_complex(source.values.dtype))
          return marked<Complex<double>>(level, cell, position, row);
        if (is_float(source.values.dtype)) return marked<double>(level, cell, position, row);
        return marked<int64_t>(level, cell, position, row);
      }
    }
    if constexpr (kIsComplex<Value> && R::kKind == Combine::Sum) {
      if (source.paired) {
        const auto x = source.values.load<RealOf<Value>>(cell.o, row, cell.j);
        if (source.skips_nan && is_nan(x)) return R::identity();
        if (source.weights == nullptr) return {x, 1};
        const auto scale = weight<RealOf<Value>>(source, cell, position);
        return {Weighed::of(x, scale), scale};
      }
    }
    const auto x = source.values.load<Value>(cell.o, row, cell.j);
    if (source.skips_nan && is_nan(x)) return R::identity();
    if constexpr (R::kKind == Combine::Sum) {
      if (source.weights != nullptr) return Weighed::of(x, weight<Value>(source, cell, position));
      if constexpr (std::is_floating_point_v<Value>) {
        return visit_term(source.term, [&]<class Function>(Function) {
          return evaluate<Function>(x, level.result.center_of<Value>(cell));
        });
      }
    }
    return x;
  }

  template <class T>
  __device__ static T weight(const FoldSource& source, const Cell& cell, int64_t position) {
    return static_cast<const T*>(source.weights)[position * source.heads + cell.j / source.depth];
  }

  template <class T>
  __device__ static int64_t marked(const FoldLevel& level, const Cell& cell, int64_t position,
                                   int64_t row) {
    const FoldSource& source = level.source;
    const auto x = source.values.load<T>(cell.o, row, cell.j);
    if (source.skips_nan && is_nan(x)) return R::identity();
    return mark(source.term, x, level.result.center_of<T>(cell), position);
  }
};

}  // namespace

void launch_marked_fold(const Queue& queue, const Fold& fold, const FoldLevel& level) {
  visit_reduction(fold.combine, fold.accumulator, [&]<class R>() {
    launch_fold<R, typename R::Value, 1, MarkedReader<R>>(queue, level);
  });
}

}  // namespace keyfold::cuda
