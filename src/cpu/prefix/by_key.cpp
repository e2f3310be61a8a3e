// A vector's running values by key in one pass, with each key's nest of loops in a table.
#include "core/reductions/prefix.h"
#include "cpu/kernels.h"
#include "cpu/keys/reader.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

constexpr int kLevels = 4;
constexpr int64_t kKeysAhead = 16;

template <class Op>
struct Nest {
  using Value = typename Op::Value;

  uint32_t count = 0;
  std::array<Value, kLevels> levels = {Op::identity(), Op::identity(), Op::identity(),
                                       Op::identity()};

  /// Takes a key's next contribution, and returns the fold of all so far.
  Value advance(Value next) {
    Value fold = levels[0] = Op::apply(levels[0], next);
    for (int level = 1; level < kLevels && count >= span_of(level); ++level) {
      fold = Op::apply(levels[level], fold);
    }
    ++count;
    for (int level = 1; level < kLevels && count % span_of(level) == 0; ++level) {
      levels[level] = Op::apply(levels[level], levels[level - 1]);
      levels[level - 1] = Op::identity();
    }
    return fold;
  }
};

template <class Op>
void advance_nests(const Prefix& prefix, const Ids& ids) {
  using T = AccumulatorOf<Op>;
  const auto dropped = static_cast<uint32_t>(ids.rule.limit);
  const Scratch<Nest<Op>> table(ids.rule.limit + 1);
  Nest<Op>* const nests = table.data();
  std::uninitialized_fill_n(nests, ids.rule.limit + 1, Nest<Op>{});

  const Tensor& decay = kDecays<Op> ? prefix.decay : prefix.x;
  const T* const values = prefix.x.data_as<T>();
  const T* const decays = decay.data_as<T>();
  T* const out = prefix.out.data_as<T>();
  const int64_t step = prefix.x.strides().back() / int64_t{sizeof(T)};
  const int64_t decay_step = decay.strides().back() / int64_t{sizeof(T)};
  const bool skips_nan = prefix.skips_nan;

  const auto advance_tile = [=](int64_t first, int64_t n, const uint32_t* keys) {
    for (int64_t i = 0; i < n; ++i) {
      prefetch(nests + keys[std::min(i + kKeysAhead, n - 1)]);
      const T x = values[(first + i) * step];
      // Picking by index spares a branch that gaps would mispredict.
      const std::array choices = {contribution<Op>(x, decays[(first + i) * decay_step]),
                                  Op::identity()};
      const T result = result_of(nests[keys[i]].advance(choices[skips_nan && is_nan(x)]));
      out[first + i] = keys[i] == dropped ? T{} : result;
    }
    return true;
  };
  for_each_key_tile(KeyReader<uint32_t>(ids), 0, prefix.x.size(), advance_tile);
}

}  // namespace

bool prefix_by_key(const Prefix& prefix, Keys keys, int64_t limit) {
  const auto is_accumulators = [&](const Tensor& tensor) {
    return !tensor.has_storage() || (tensor.dtype() == prefix.accumulator &&
                                     tensor.strides().back() % itemsize(tensor.dtype()) == 0);
  };
  const int64_t n = prefix.x.shape().back();
  if (prefix.x.size() != n || n >= span_of(kLevels) || limit > n / tuning::kPositionsPerNest ||
      prefix.exclusive || prefix.initial.has_storage() || !is_accumulators(prefix.x) ||
      !is_accumulators(prefix.decay) || !is_accumulators(prefix.out) ||
      workers_for(n, tuning::kPrefixElementsPerWorker) > tuning::kMostWorkersThatOnePassBeats) {
    return false;
  }
  const Ids ids = backend().ids_of(keys, limit);
  visit_prefix(prefix, [&]<class Op>() { advance_nests<Op>(prefix, ids); });
  return true;
}

}  // namespace keyfold::cpu
