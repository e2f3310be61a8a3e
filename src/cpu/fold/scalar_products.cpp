#include "cpu/fold/scalar_products.h"

#include "cpu/runtime/memory.h"
#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

template <class T, class Row>
void multiply(const Fold& fold, T* products) {
  const Row* const rows = fold.rows.data_as<Row>();
  const T* const weights = fold.weights.data_as<T>();
  const T* const values = fold.values.data_as<T>();
  const int64_t row_step = fold.rows.strides()[0] / int64_t{sizeof(Row)};
  const int64_t value_step = fold.values.strides()[1] / int64_t{sizeof(T)};
  const auto last = static_cast<uint64_t>(fold.values.shape()[1] - 1);
  const int64_t n = fold.rows.size();
  parallel_ranges(workers_for(n, tuning::kIdsPerWorker), n, [=](int, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      // The row of a dropped position may be anything.
      const auto given = convert<uint64_t>(rows[i * row_step]);
      products[i] = weights[i] * values[static_cast<int64_t>(std::min(given, last)) * value_step];
    }
  });
}

}  // namespace

bool is_scalar_product(const Fold& fold) {
  return fold.rows.has_storage() && fold.weights.has_storage() && fold.values.shape()[2] == 1 &&
         is_float(fold.accumulator) && fold.values.dtype() == fold.accumulator && !fold.has_terms();
}

Fold with_scalar_products_made(const Fold& fold) {
  const Shape& shape = fold.values.shape();
  if (!is_scalar_product(fold) || shape[0] != 1 || shape[1] == 0) return fold;
  Fold plain = fold;
  plain.values = allocate_scratch({1, fold.rows.size(), 1}, fold.accumulator);
  plain.rows = plain.grouped_rows = plain.weights = {};
  visit_real(fold.accumulator, [&]<class T>() {
    visit_integer(fold.rows.dtype(),
                  [&]<class Row>() { multiply<T, Row>(fold, plain.values.data_as<T>()); });
  });
  return plain;
}

}  // namespace keyfold::cpu
