// One level of a fold. A thread takes one span of one group, and a few neighbouring columns,
// through the plain loop of the promised order; neighbouring threads take neighbouring columns.
#pragma once

#include "core/reductions/terms.h"
#include "cuda/fold/tree.h"
#include "cuda/rows/access.h"
#include "cuda/rows/words.h"
#include "cuda/runtime/alarm.h"
#include "cuda/runtime/launch.h"

namespace keyfold::cuda {

/// Entry e is term(weights[p] * values[o, rows[p], j]), where p = order[e].
struct FoldSource {
  Cube values;
  Integers order;
  Integers rows;
  bool rows_are_grouped = false;  ///< Entry e takes rows[e].
  const void* weights = nullptr;
  int64_t heads = 1;
  int64_t depth = 1;  ///< Columns for each head.
  Term term = Term::Value;
  Cube start;
  Cube where;
  bool skips_nan = false;
  bool paired = false;
};

/// Column j of the result's row for `key`.
struct Cell {
  int64_t o;
  int64_t key;
  int64_t j;
};

/// Where a group's last level leaves it.
struct FoldResult {
  Integers keys;  ///< With storage, empty groups are skipped.
  Cube center;
  Cube out;
  Filler fill;
  bool averages = false;
  double correction = 0;
  Finish finish = Finish::None;
  bool packed = false;  ///< `out` and `start` have the values' type, and rows that pack as theirs.
  bool in_place = false;  ///< `start` is `out`.

  template <class T>
  __device__ T center_of(const Cell& cell) const {
    return center.data == nullptr ? T{} : center.load<T>(cell.o, cell.key, cell.j);
  }
};

struct FoldLevel {
  TreeLevel tree;
  FoldSource source;
  FoldResult result;
  int64_t outer = 0;
  int64_t inner = 0;
  Alarm gate;
  void* block_sums = nullptr;  ///< (outer, slots, inner), contiguous accumulators.
  /// For each slot of this level and the one below: the group that starts there, or kNoGroup.
  int64_t* first_blocks = nullptr;
  const int64_t* first_blocks_below = nullptr;

  /// Blocks of long groups come first, so that short groups fill the gaps at the end.
  KEYFOLD_PORTABLE int64_t spans() const { return tree.slots() + tree.candidates(); }
};

/// Reads `In`, kWidth columns at a time. Where `In` is the accumulator and kWidth is 1, values may
/// have any type; only a kWidth of 1 takes a term or a finish. A `Reader` other than void makes
/// each contribution in this kernel's place.
template <class R, class In, int kWidth, class Reader = void>
struct FoldKernel {
  using Value = typename R::Value;
  using Inputs = Pack<In, kWidth>;
  using Values = Pack<Value, kWidth>;
  static constexpr int kThreads = tuning::kFoldThreads;
  static constexpr int kResident = sizeof(Value) > 4 || std::is_same_v<In, Float16>
                                       ? tuning::kResidentWideFoldBlocks
                                       : tuning::kResidentFoldBlocks;
  static constexpr int kBatch = tuning::kLoadsInFlight;
  static constexpr bool kIsSum = R::kKind == Combine::Sum;
  static constexpr bool kTakesTerms = kIsSum && std::is_floating_point_v<Value> && kWidth == 1;
  static constexpr bool kConverts = std::is_same_v<In, Value> && kWidth == 1;

  FoldLevel level;

  __device__ void operator()() const {
    if (level.gate.has_rung()) return;
    const int64_t packs = level.inner / kWidth;
    const int64_t tasks = level.outer * level.spans() * packs;
    for (int64_t task = grid_thread(); task < tasks; task += grid_threads()) {
      const Place place(task, level.spans(), packs);
      run(place.o, place.i, place.j * kWidth);
    }
  }

  __device__ void run(int64_t o, int64_t index, int64_t j) const {
    const int64_t slots = level.tree.slots();
    const bool is_block = index < slots;
    const Span span = is_block ? level.tree.block_for(index) : short_span(index - slots);
    if (is_block && o == 0 && j == 0) {
      level.first_blocks[index] = span.is_first ? span.group : kNoGroup;
    }
    if (span.group == kNoGroup) return;
    const bool is_empty = span.contributions == 0;
    if (is_empty && (level.result.keys.data != nullptr || level.result.in_place)) return;
    const Cell cell = {o, level.result.keys[span.group], j};
    const bool has_start = level.source.start.data != nullptr;
    if (is_empty && !has_start) return store_fill(cell);
    Values totals = span.is_first && has_start ? load_start(cell) : repeat(R::identity());
    if constexpr (std::is_void_v<Reader>) {
      fold_span(span, cell, totals);
    } else {
      totals.at[0] = Reader::fold_span(level, span, cell, totals.at[0]);
    }
    if (is_block) {
      static_cast<Values*>(level.block_sums)[((o * slots + index) * level.inner + j) / kWidth] =
          totals;
    } else {
      finish(span.contributions, cell, totals);
      store_result(cell, totals);
    }
  }

  __device__ Span short_span(int64_t candidate) const {
    return level.tree.if_short(level.tree.level == 0 ? candidate
                                                     : level.first_blocks_below[candidate]);
  }

  __device__ static Values repeat(Value value) {
    Values values;
#pragma unroll
    for (int c = 0; c < kWidth; ++c) values.at[c] = value;
    return values;
  }

  template <class To, class From>
  __device__ static Pack<To, kWidth> convert_pack(const Pack<From, kWidth>& from) {
    Pack<To, kWidth> to;
#pragma unroll
    for (int c = 0; c < kWidth; ++c) to.at[c] = convert<To>(from.at[c]);
    return to;
  }

  __device__ __forceinline__ void fold_span(const Span& span, const Cell& cell,
                                            Values& totals) const {
    const FoldSource& source = level.source;
    const int64_t head = source.weights == nullptr ? 0 : cell.j / source.depth;
    for (int64_t first = span.begin; first < span.end; first += kBatch) {
      const auto count = static_cast<int>(minimum<int64_t>(span.end - first, kBatch));
      int64_t positions[kBatch];
#pragma unroll
      for (int u = 0; u < kBatch; ++u) positions[u] = first + (u < count ? u : 0);
      source.order.look_up(positions);
      int64_t rows[kBatch];
#pragma unroll
      for (int u = 0; u < kBatch; ++u) {
        rows[u] = source.rows_are_grouped ? first + (u < count ? u : 0) : positions[u];
      }
      source.rows.look_up(rows);
      Value weights[kBatch];
      const bool weighted = load_weights(positions, head, weights);
      Inputs inputs[kBatch];
      load_inputs(rows, cell, inputs);
      // Both arms use every input, which keeps the compiler from moving each load down to its use.
      if (count == kBatch && !weighted && source.term == Term::Value) {
        fold_plain_batch(inputs, totals);
      } else {
        fold_any_batch(inputs, count, weighted, weights, cell, totals);
      }
    }
  }

  __device__ __forceinline__ static void fold_plain_batch(const Inputs (&inputs)[kBatch],
                                                          Values& totals) {
#pragma unroll
    for (const Inputs& input : inputs) {
#pragma unroll
      for (int c = 0; c < kWidth; ++c) {
        totals.at[c] = R::apply(totals.at[c], convert<Value>(input.at[c]));
      }
    }
  }

  __device__ __forceinline__ void fold_any_batch(const Inputs (&inputs)[kBatch], int count,
                                                 bool weighted, const Value (&weights)[kBatch],
                                                 const Cell& cell, Values& totals) const {
    Values values[kBatch];
#pragma unroll
    for (int u = 0; u < kBatch; ++u) values[u] = convert_pack<Value>(inputs[u]);
    apply_term(cell, values);
#pragma unroll
    for (int u = 0; u < kBatch; ++u) {
#pragma unroll
      for (int c = 0; c < kWidth; ++c) {
        const Value scaled = multiply(weights[u], values[u].at[c]);
        const Value next = R::apply(totals.at[c], weighted ? scaled : values[u].at[c]);
        totals.at[c] = u < count ? next : totals.at[c];
      }
    }
  }

  __device__ __forceinline__ bool load_weights(const int64_t (&positions)[kBatch], int64_t head,
                                               Value (&weights)[kBatch]) const {
    const auto* const all = static_cast<const Value*>(level.source.weights);
    const bool weighted = kIsSum && all != nullptr;
#pragma unroll
    for (int u = 0; u < kBatch; ++u) {
      weights[u] = weighted ? all[positions[u] * level.source.heads + head] : Value{};
    }
    return weighted;
  }

  /// Past the span's end, positions repeat the batch's first, whose row is then in the cache.
  __device__ __forceinline__ void load_inputs(const int64_t (&rows)[kBatch], const Cell& cell,
                                              Inputs (&inputs)[kBatch]) const {
    const Cube& values = level.source.values;
    const std::byte* const column = values.at(cell.o, 0, cell.j);
    if constexpr (kConverts) {
      if (values.dtype != dtype_tag<In>()) {
#pragma unroll
        for (int u = 0; u < kBatch; ++u) {
          inputs[u].at[0] = load_as<Value>(column + rows[u] * values.strides[1], values.dtype);
        }
        return;
      }
    }
#pragma unroll
    for (int u = 0; u < kBatch; ++u) {
      inputs[u] = *reinterpret_cast<const Inputs*>(column + rows[u] * values.strides[1]);
    }
  }

  __device__ __forceinline__ void apply_term(const Cell& cell, Values (&values)[kBatch]) const {
    if constexpr (kTakesTerms) {
      if (level.source.term == Term::Value) return;
      const auto middle = level.result.center_of<Value>(cell);
      visit_term(level.source.term, [&]<class Function>(Function) {
#pragma unroll
        for (Values& value : values) value.at[0] = evaluate<Function>(value.at[0], middle);
      });
    }
  }

  __device__ void finish(int64_t contributions, const Cell& cell, Values& totals) const {
    if constexpr (kIsSum && !std::is_integral_v<Value>) {
      if (level.result.averages) {
#pragma unroll
        for (Value& total : totals.at) {
          total = divide_by_count(total, contributions, level.result.correction);
        }
      }
    }
    if constexpr (kTakesTerms) {
      if (level.result.finish == Finish::None) return;
      totals.at[0] = visit_finish(level.result.finish, [&]<class Function>(Function) {
        return evaluate<Function>(totals.at[0], level.result.center_of<Value>(cell));
      });
    }
  }

  __device__ Values load_start(const Cell& cell) const {
    const Cube& start = level.source.start;
    if (kWidth > 1 && level.result.packed) {
      const Inputs packed = *reinterpret_cast<const Inputs*>(start.at(cell.o, cell.key, cell.j));
      return convert_pack<Value>(packed);
    }
    Values values;
#pragma unroll
    for (int c = 0; c < kWidth; ++c) values.at[c] = start.load<Value>(cell.o, cell.key, cell.j + c);
    return values;
  }

  __device__ void store_fill(const Cell& cell) const {
    const FoldResult& result = level.result;
    std::byte* const first = result.out.at(cell.o, cell.key, cell.j);
    if (kWidth > 1 && result.packed) return store_word(first, result.fill.copies, kWidestWord);
#pragma unroll 1
    for (int c = 0; c < kWidth; ++c) {
      result.fill.store(first + c * result.out.strides[2]);
    }
  }

  __device__ void store_result(const Cell& cell, const Values& totals) const {
    const Cube& out = level.result.out;
    if (kWidth > 1 && level.result.packed) {
      *reinterpret_cast<Inputs*>(out.at(cell.o, cell.key, cell.j)) = convert_pack<In>(totals);
      return;
    }
#pragma unroll
    for (int c = 0; c < kWidth; ++c) out.store(cell.o, cell.key, cell.j + c, totals.at[c]);
  }
};

}  // namespace keyfold::cuda
