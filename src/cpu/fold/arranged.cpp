#include "cpu/fold/arranged.h"

#include "cpu/runtime/memory.h"
#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

/// The kept positions' entries of a vector or a column, in the order of the groups.
template <class To, class From>
Tensor in_group_order(const Tensor& by_position, const Groups& groups, DType dtype) {
  const int64_t kept = groups.offsets.data_as<int64_t>()[groups.count()];
  Tensor arranged = allocate_scratch({kept, 1}, dtype);
  const From* const from = by_position.data_as<From>();
  const int64_t step = by_position.strides()[0] / int64_t{sizeof(From)};
  To* const to = arranged.data_as<To>();
  const auto run = [&](auto position_of) {
    const int workers = workers_for(kept, tuning::kIdsPerWorker);
    parallel_ranges(workers, kept, [=](int, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) to[i] = convert<To>(from[position_of(i) * step]);
    });
  };
  if (!groups.order.has_storage()) {
    run([](int64_t i) { return i; });
  } else if (groups.order.dtype() == DType::UInt32) {
    run([order = groups.order.data_as<uint32_t>()](int64_t i) { return int64_t{order[i]}; });
  } else {
    run([order = groups.order.data_as<int64_t>()](int64_t i) { return order[i]; });
  }
  return arranged;
}

Tensor arrange_rows(const Fold& fold, const Groups& groups) {
  if (fold.grouped_rows.has_storage()) return fold.grouped_rows;
  const Tensor column = visit_integer(fold.rows.dtype(), [&]<class Row>() {
    return in_group_order<int32_t, Row>(fold.rows, groups, DType::Int32);
  });
  return column.view({column.size()}, {sizeof(int32_t)});
}

Tensor arrange_weights(const Fold& fold, const Groups& groups) {
  if (!fold.weights.has_storage() || !groups.order.has_storage()) return fold.weights;
  return visit_accumulator(fold.accumulator, [&]<class T>() {
    return in_group_order<T, T>(fold.weights, groups, fold.accumulator);
  });
}

}  // namespace

bool can_arrange_product(const Fold& fold) {
  return fold.rows.has_storage() && !fold.has_terms() &&
         (!fold.weights.has_storage() || fold.weights.shape()[1] == 1) &&
         fold.values.shape()[1] <= highest<int32_t>();
}

ArrangedProduct arrange_product(const Fold& fold, const Groups& groups) {
  Fold arranged = fold;
  arranged.rows = arranged.grouped_rows = arrange_rows(fold, groups);
  arranged.weights = arrange_weights(fold, groups);
  return {arranged,
          {.size = groups.size,
           .offsets = groups.offsets,
           .keys = groups.keys,
           .longest = groups.longest}};
}

}  // namespace keyfold::cpu
