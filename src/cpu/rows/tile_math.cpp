#include "cpu/rows/tile_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/rows/tile_math.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/runtime/isa.h"

HWY_BEFORE_NAMESPACE();
namespace keyfold::cpu::HWY_NAMESPACE {
namespace {

struct Divided {
  template <class T>
  HWY_INLINE static T of(T x, T divisor) {
    return x / divisor;
  }
};

template <class Function, class T>
void apply(void* tile, const void* operand_tile, int64_t n) {
  T* HWY_RESTRICT values = static_cast<T*>(tile);
  [[maybe_unused]] const T* HWY_RESTRICT operands = static_cast<const T*>(operand_tile);
  for (int64_t i = 0; i < n; ++i) {
    if constexpr (TakesCenter<Function>) {
      values[i] = Function::of(values[i], operands[i]);
    } else {
      values[i] = Function::of(values[i]);
    }
  }
}

template <class Function>
TileFunction for_reals(DType dtype) {
  return visit_real(dtype, []<class T>() { return &apply<Function, T>; });
}

TileFunction find_weigh(DType dtype) {
  return visit_accumulator(dtype, []<class T>() { return &apply<Weighed, T>; });
}

TileFunction find_divide(DType dtype) { return for_reals<Divided>(dtype); }

TileFunction find_term(Term term, DType dtype) {
  return visit_term(term, [=]<class Function>(Function) { return for_reals<Function>(dtype); });
}

TileFunction find_finish(Finish finish, DType dtype) {
  return visit_finish(finish, [=]<class Function>(Function) { return for_reals<Function>(dtype); });
}

template <class T>
void divide_as(const Rows& rows, const int64_t* counts, double correction, int64_t n,
               int64_t width) {
  const int64_t step = rows.row_stride / int64_t{sizeof(T)};
  T* row = reinterpret_cast<T*>(rows.data);
  for (int64_t i = 0; i < n; ++i, row += step) {
    const int64_t count = counts[i];
    if (width == 1) {
      *row = divide_by_count(*row, count, correction);
      continue;
    }
    for (int64_t j = 0; j < width; ++j) row[j] = divide_by_count(row[j], count, correction);
  }
}

void divide(const Rows& rows, const int64_t* counts, double correction, int64_t n, int64_t width) {
  const int64_t parts = is_complex(rows.dtype) ? 2 : 1;
  const auto run = rows.item_bytes == parts * 4 ? divide_as<float> : divide_as<double>;
  run(rows, counts, correction, n, width * parts);
}

}  // namespace
}  // namespace keyfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keyfold::cpu {
namespace {

KEYFOLD_BUILDS(find_weigh);
KEYFOLD_BUILDS(find_divide);
KEYFOLD_BUILDS(find_term);
KEYFOLD_BUILDS(find_finish);
KEYFOLD_BUILDS(divide);

}  // namespace

const void* weight_of_each(DType dtype, const void* weights, int64_t n, int64_t depth,
                           void* spare) {
  if (depth == 1) return weights;
  const int64_t item_bytes = itemsize(dtype);
  Rows repeated = packed_rows(weights, dtype, item_bytes, item_bytes);
  repeated.column_stride = 0;
  convert_rows(converter(dtype, dtype), repeated,
               packed_rows(spare, dtype, item_bytes, depth * item_bytes), n, depth);
  return spare;
}

TileFunction weigh_function(DType dtype) { return KEYFOLD_DISPATCH(find_weigh)(dtype); }

TileFunction divide_function(DType dtype) { return KEYFOLD_DISPATCH(find_divide)(dtype); }

TileFunction tile_function(Term term, DType dtype) {
  return KEYFOLD_DISPATCH(find_term)(term, dtype);
}

TileFunction tile_function(Finish finish, DType dtype) {
  return KEYFOLD_DISPATCH(find_finish)(finish, dtype);
}

void divide_rows(const Rows& rows, const int64_t* counts, double correction, int64_t n,
                 int64_t width) {
  KEYFOLD_DISPATCH(divide)(rows, counts, correction, n, width);
}

}  // namespace keyfold::cpu
#endif
