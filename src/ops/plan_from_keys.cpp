// Plans for keys of any size. Each column becomes one or two digits, which are ids that sort as its
// values do, and the digits are joined into one id from the left.
#include <bit>

#include "core/arrays/layout.h"
#include "core/runtime/allocator_scope.h"
#include "keyfold/segment.h"
#include "ops/call.h"
#include "ops/plan.h"
#include "ops/primitives.h"
#include "ops/sparse.h"

namespace keyfold {
namespace {

struct Digit {
  Ids ids;
  bool is_rank = false;  ///< Every key below the limit occurs.
};

Digit digit_of(const Tensor& values, int64_t low, int64_t limit) {
  return {{values, {.limit = limit, .low = low}, {"columns", values.shape()}}};
}

Digit ranked(const Digit& digit) {
  if (digit.is_rank) return digit;
  const Plan plan = select_keys(digit.ids).plan;
  return {digit_of(PlanAccess::keys(plan), 0, plan.num_segments()).ids, true};
}

/// As Int64, in which a UInt64 past 2^63 is negative.
int64_t extreme(const Tensor& column, Reduce reduce) {
  const Tensor bounds = Tensor::of<int64_t>({0, column.size()}).to(column.device());
  return segment_reduce(column, Plan::from_offsets(bounds), {}, reduce).to_vector<int64_t>()[0];
}

std::vector<Digit> digits_of(const Backend& backend, const Tensor& column) {
  if (const std::optional<Ids> ranks = backend.rank_if_few(column)) return {{*ranks, true}};
  const int64_t low = extreme(column, Reduce::Min);
  const int64_t high = extreme(column, Reduce::Max);
  const bool is_signed = is_signed_integer(column.dtype());
  int64_t span = 0;
  if ((is_signed || high >= 0) && !__builtin_sub_overflow(high, low, &span) &&
      span < highest<int64_t>()) {
    return {digit_of(column, low, span + 1)};
  }
  static_assert(std::endian::native == std::endian::little);
  constexpr int64_t kHalf = int64_t{1} << 32;
  return {digit_of(part_of_each(column, 4, is_signed ? DType::Int32 : DType::UInt32),
                   is_signed ? -kHalf / 2 : 0, kHalf),
          digit_of(part_of_each(column, 0, DType::UInt32), 0, kHalf)};
}

Digit joined(const Backend& backend, Digit left, Digit right) {
  int64_t limit = 0;
  const auto overflows = [&] {
    return __builtin_mul_overflow(left.ids.rule.limit, right.ids.rule.limit, &limit);
  };
  if (overflows()) left = ranked(left);
  if (overflows()) right = ranked(right);
  if (overflows()) fail<MemoryError>("the columns have too many distinct keys to number");
  const int64_t length = left.ids.values.size();
  const Tensor both = backend.allocate_recycled({2, length}, DType::Int64);
  backend.copy(backend.locate(left.ids), select_row(both, 0));
  backend.copy(backend.locate(right.ids), select_row(both, 1));
  const Tuples pairs = {.indices = with_axis_first(both, 1),
                        .limits = {left.ids.rule.limit, right.ids.rule.limit},
                        .scales = {right.ids.rule.limit, 1},
                        .position_scales = {0},
                        .label = {"columns", {length, 2}}};
  return digit_of(backend.locate(pairs), 0, limit);
}

void check_column(const Call& call, const std::vector<Tensor>& columns, size_t index) {
  const Tensor& column = columns[index];
  const std::string name = join_text("columns[", index, "]");
  call.check(name.c_str(), column);
  if (kind_of(column.dtype()) > Kind::Integer) {
    fail<TypeError>(name, " is ", column.dtype(), "; it must hold integers or bools");
  }
  if (column.rank() != 1 || column.size() != columns[0].size()) {
    fail<ValueError>(name, " has the shape ", column.shape(),
                     "; the columns must be vectors of one length");
  }
}

Plan group_columns(const Backend& backend, const std::vector<Tensor>& columns) {
  Digit all;
  for (const Tensor& column : columns) {
    const Tensor numbers = column.dtype() == DType::Bool ? column.to(DType::UInt8) : column;
    if (numbers.size() == 0) return Plan(numbers, 0);
    for (const Digit& digit : digits_of(backend, aligned(numbers))) {
      all = all.ids.values.has_storage() ? joined(backend, all, digit) : digit;
    }
  }
  if (!all.is_rank && columns.size() > 1) {
    if (const auto ranks = backend.rank_if_few(all.ids.values)) all = {*ranks, true};
  }
  return all.is_rank ? Plan(all.ids.values, all.ids.rule.limit) : select_keys(all.ids).plan;
}

}  // namespace

Plan Plan::from_keys(const std::vector<Tensor>& columns) {
  const OperatorName name("Plan.from_keys");
  if (columns.empty()) fail<ValueError>("there is no column; pass one vector of keys or more");
  const Call call("Plan.from_keys", "columns[0]", columns[0]);
  for (size_t index = 0; index < columns.size(); ++index) check_column(call, columns, index);
  const PlanMemoryScope own_memory;
  const Plan plan = group_columns(call.backend(), columns);
  const Tensor firsts = PlanAccess::first_positions(plan);
  std::vector<Tensor> keys = columns;
  for (Tensor& column : keys) column = take(column, firsts, 0);
  return PlanAccess::with_keys(plan, std::move(keys));
}

}  // namespace keyfold
