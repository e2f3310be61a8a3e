// The operators, with arguments that may be wrong in any way.
#include "choices.h"

namespace keyfold::fuzz {
namespace {

void segments(Choices& choose, const Tensor& x) {
  const Shape covered = x.shape().slice(0, choose.below(x.rank() + 1));
  const Tensor given = choose.like({covered, DType::Int64});
  const auto count = choose.flag() ? std::optional(choose.number()) : std::nullopt;
  const Invalid invalid = choose.up_to(Invalid::Drop);
  SegmentIds ids = given;
  if (choose.flag())
    ids = choose.below(4) == 3 ? Plan::from_offsets(given) : Plan(given, count, {invalid});
  SegmentOptions options = {choose.number(), choose.maybe_like(given.spec()),
                            choose.maybe_like({covered, x.dtype()})};
  if (choose.flag()) options.fill = choose.number();
  if (choose.flag()) options.dtype = choose.up_to(DType::Float8E5M2);
  options.invalid = invalid;
  options.out = choose.flag() ? x : choose.maybe_like(x.spec());
  if (choose.flag()) options.out.reset();
  options.skipna = choose.flag();
  options.where = choose.maybe_like({x.shape(), DType::Bool});
  switch (choose.below(5)) {
    case 0: segment_reduce(x, ids, count, choose.up_to(Reduce::Average), options); break;
    case 1: segment_softmax(x, ids, count, {options.axis, invalid}); break;
    case 2:
      segment_std(x, ids, count,
                  {options.axis, static_cast<double>(choose.number()), invalid, options.skipna,
                   options.where});
      break;
    case 3: Plan::from_keys({x, given}); break;
    default: unsorted_segment_max(x, ids, count.value_or(3));
  }
}

void scatters(Choices& choose, const Tensor& data) {
  const Tensor indices = choose.like({data.shape(), DType::Int64});
  const Tensor updates = choose.like({indices.shape(), data.dtype()});
  const Reduce reduce = choose.up_to(Reduce::Mean);
  const Invalid invalid = choose.up_to(Invalid::Drop);
  const int64_t axis = choose.number();
  const auto out = choose.flag() ? data : choose.maybe_like(data.spec());
  switch (choose.below(4)) {
    case 0: scatter_nd(data, indices, updates, reduce, {invalid, out}); break;
    case 1: scatter_elements(data, indices, updates, reduce, {axis, invalid, out}); break;
    case 2: gather_nd(data, indices, {axis, invalid}); break;
    default: gather_elements(data, indices, {axis, invalid});
  }
}

void counts(Choices& choose, const Tensor& x) {
  const int64_t low = choose.number();
  const int64_t high = choose.number();
  if (choose.flag()) {
    int_bincount(x, low, high, {}, {choose.up_to(Invalid::Drop)});
    return;
  }
  const auto weights = choose.maybe_like({x.shape(), DType::Float32});
  bincount(x, weights, high,
           {choose.flag() ? std::optional(low) : std::nullopt, choose.maybe_like(x.spec())});
}

void prefixes(Choices& choose, const Tensor& x) {
  CumulativeOptions options = {choose.number(),
                               choose.flag(),
                               choose.flag(),
                               choose.maybe_like({Shape{2}, DType::Int32}),
                               choose.maybe_like(x.spec()),
                               std::nullopt,
                               choose.flag() ? x : choose.maybe_like(x.spec())};
  options.skipna = choose.flag();
  if (choose.flag())
    options.by = choose.like({x.shape().slice(0, std::min(x.rank(), 1)), DType::Int64});
  cumulative(x, choose.up_to(Reduce::Last), options);
}

}  // namespace

void call_operator(Choices& choose) {
  constexpr std::array kFamilies = {segments, scatters, counts, prefixes};
  const auto family = kFamilies[choose.below(kFamilies.size())];
  const Shape shape = choose.shape();
  family(choose, choose.tensor(shape, choose.up_to(DType::Float8E5M2)));
}

}  // namespace keyfold::fuzz
