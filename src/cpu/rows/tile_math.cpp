#include "cpu/rows/tile_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/rows/tile_math.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/runtime/isa.h"

HWY_BEFORE_NAMESPACE();
namespace keyfold::cpu::HWY_NAMESPACE {
namespace {

template <TileOperation kOperation, class T>
void apply(void* tile, const void* operand_tile, int64_t n) {
  T* HWY_RESTRICT values = static_cast<T*>(tile);
  const T* HWY_RESTRICT operands = static_cast<const T*>(operand_tile);
  for (int64_t i = 0; i < n; ++i) {
    if constexpr (kOperation == TileOperation::Weigh) {
      values[i] = multiply(operands[i], values[i]);
    } else if constexpr (kOperation == TileOperation::Divide) {
      values[i] /= operands[i];
    } else if constexpr (kOperation == TileOperation::SquaredDeviation) {
      values[i] = squared_deviation(values[i], operands[i]);
    } else if constexpr (kOperation == TileOperation::ShiftedExp) {
      values[i] = shifted_exp(values[i], operands[i]);
    } else {
      values[i] = shifted_log(values[i], operands[i]);
    }
  }
}

TileFunction find_function(TileOperation operation, DType dtype) {
  using enum TileOperation;
  if (operation == Weigh) {
    return visit_accumulator(dtype, []<class T>() { return &apply<Weigh, T>; });
  }
  return visit_real(dtype, [&]<class T>() {
    if (operation == Divide) return &apply<Divide, T>;
    if (operation == SquaredDeviation) return &apply<SquaredDeviation, T>;
    return operation == ShiftedExp ? &apply<ShiftedExp, T> : &apply<ShiftedLog, T>;
  });
}

template <class T>
void match_as(const T* values, const T* extremes, const int64_t* positions, int64_t n,
              int64_t width, int64_t* HWY_RESTRICT matches) {
  for (int64_t i = 0; i < n; ++i) {
    const int64_t position = positions[i];
    for (int64_t j = i * width; j < (i + 1) * width; ++j) {
      matches[j] = match_position(values[j], extremes[j], position);
    }
  }
}

void match(DType dtype, const void* values, const void* extremes, const int64_t* positions,
           int64_t n, int64_t width, int64_t* matches) {
  const auto run = [&]<class T>() {
    match_as(static_cast<const T*>(values), static_cast<const T*>(extremes), positions, n, width,
             matches);
  };
  if (is_float(dtype)) return visit_real(dtype, run);
  return itemsize(dtype) == 4 ? run.template operator()<int32_t>()
                              : run.template operator()<int64_t>();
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

HWY_EXPORT(find_function);
HWY_EXPORT(match);
HWY_EXPORT(divide);

}  // namespace

TileFunction tile_function(TileOperation operation, DType dtype) {
  return KEYFOLD_DISPATCH(find_function)(operation, dtype);
}

void match_positions(DType dtype, const void* values, const void* extremes,
                     const int64_t* positions, int64_t n, int64_t width, int64_t* matches) {
  KEYFOLD_DISPATCH(match)(dtype, values, extremes, positions, n, width, matches);
}

void divide_rows(const Rows& rows, const int64_t* counts, double correction, int64_t n,
                 int64_t width) {
  KEYFOLD_DISPATCH(divide)(rows, counts, correction, n, width);
}

}  // namespace keyfold::cpu
#endif
