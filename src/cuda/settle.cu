#include "cuda/kernels.h"
#include "cuda/rows/access.h"
#include "cuda/rows/words.h"
#include "cuda/runtime/launch.h"
#include "cuda/runtime/speculation.h"

namespace keyfold::cuda {
namespace {

/// Each Cube is a vector, along its first axis.
template <class T>
struct SettleOne {
  Cube totals;
  Cube counts;
  Cube divisors;
  Cube center;
  Cube out;
  int64_t nothing;
  bool averages;
  double correction;
  Finish finish;
  Filler fill;
  Alarm gate;

  __device__ void operator()(int64_t i) const {
    if (gate.has_rung()) return;
    const int64_t count = counts.data != nullptr ? counts.load<int64_t>(i, 0, 0) : 0;
    if (counts.data != nullptr && count == nothing) return fill.store(out.at(i, 0, 0));
    T total = totals.load<T>(i, 0, 0);
    if constexpr (!std::is_integral_v<T>) {
      if (averages) total = divide_by_count(total, count, correction);
    }
    if constexpr (std::is_floating_point_v<T>) {
      if (divisors.data != nullptr) total /= divisors.load<T>(i, 0, 0);
      const T middle = center.data != nullptr ? center.load<T>(i, 0, 0) : 0;
      total = visit_finish(
          finish, [&]<class Function>(Function) { return evaluate<Function>(total, middle); });
    }
    out.store(i, 0, 0, total);
  }
};

}  // namespace

void settle(const Queue& queue, const Settle& settle) {
  const DType dtype = settle.totals.dtype();
  // As for a maximum, this type holds every value of the totals'.
  visit_accumulator(accumulator_for(dtype, dtype, Combine::Max), [&]<class T>() {
    for_each(queue, settle.out.size(),
             SettleOne<T>{Cube(settle.totals), Cube(settle.counts), Cube(settle.divisors),
                          Cube(settle.center), Cube(settle.out), settle.nothing, settle.averages,
                          settle.correction, settle.finish, Filler(settle.fill, settle.out.dtype()),
                          Speculation::gate(queue)});
  });
}

}  // namespace keyfold::cuda
