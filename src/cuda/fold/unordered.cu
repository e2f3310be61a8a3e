// Each value becomes an unsigned word that one atomic folds into a table of zeros. A second kernel
// turns the table into the result.
#include "cuda/fold/unordered.h"

#include <bit>

#include "core/arrays/layout.h"
#include "cuda/keys/group.h"
#include "cuda/keys/hot_slots.h"
#include "cuda/keys/reader.h"
#include "cuda/rows/words.h"

namespace keyfold::cuda {
namespace {

/// Words that add up as a sum's values do, or of which the largest stands for the extreme.
template <class R>
struct Words {
  using Value = typename R::Value;
  using Word = std::conditional_t<sizeof(Value) == 4, unsigned, Counter>;
  static constexpr bool kIsSum = R::kKind == Combine::Sum;
  static constexpr bool kIsFloat = std::is_floating_point_v<Value>;
  static constexpr Word kAll = ~Word{0};
  static constexpr Word kSign = std::is_signed_v<Value> && !kIsSum ? ~(kAll >> 1) : 0;
  static constexpr Word kTurn = R::kKind == Combine::Min ? kAll : 0;

  /// An integer's identity becomes 0. No float does.
  __device__ static Word of(Value value) {
    const auto bits = bit_cast<Word>(value);
    if (kIsFloat && value != value) return kAll;
    return bits ^ (kIsFloat && (bits & kSign) != 0 ? kAll : kSign) ^ kTurn;
  }

  __device__ static Value value_of(Word word) {
    word ^= kTurn;
    return bit_cast<Value>(word ^ (kIsFloat && (word & kSign) == 0 ? kAll : kSign));
  }

  __device__ static void fold_into(Word* total, Word word) {
    if constexpr (kIsSum) {
      atomicAdd(total, word);
    } else {
      atomicMax(total, word);
    }
  }
};

/// A cell for each key and column. A column is one place on the outer and the inner axis.
struct Table {
  void* cells;
  /// For each key, whether it occurs. Null where a cell of 0 has one meaning.
  uint8_t* marks;
  int width;
  int inner;
};

template <class R>
struct FoldIntoTable {
  using Value = typename R::Value;
  using Word = typename Words<R>::Word;
  static constexpr int kThreads = 512;
  static constexpr int kResident = 2;
  static constexpr int kBatch = tuning::kLoadsInFlight / 2;
  using Slots = HotSlots<unsigned, Word>;

  KeyReader keys;
  int64_t size;
  Cube values;
  Integers rows;
  Table table;
  int team_bits;  ///< 2^this threads take the columns of one position.
  Alarm gate;

  __device__ void operator()() const {
    __shared__ Slots hot;
    const auto fold_into_table = [&](unsigned cell, Word word) {
      Words<R>::fold_into(static_cast<Word*>(table.cells) + cell, word);
    };
    hot.clear();
    const int column = static_cast<int>(threadIdx.x) & ((1 << team_bits) - 1);
    if (column < table.width && !gate.has_rung()) {
      for_each_word(column, [&](unsigned cell, Word word) {
        const unsigned slot = cell % Slots::kCount;
        if (hot.claim(slot, cell)) return Words<R>::fold_into(&hot.totals[slot], word);
        fold_into_table(cell, word);
      });
    }
    hot.flush(fold_into_table);
  }

  template <class F>
  __device__ __forceinline__ void for_each_word(int column, F f) const {
    const std::byte* const start = values.at(column / table.inner, 0, column % table.inner);
    const int64_t step = grid_threads() >> team_bits;
    for (int64_t first = grid_thread() >> team_bits; first < size; first += kBatch * step) {
      int64_t batch_keys[kBatch];
      int64_t batch_rows[kBatch];
#pragma unroll
      for (int u = 0; u < kBatch; ++u) {
        batch_keys[u] = batch_rows[u] = minimum(first + u * step, size - 1);
      }
      keys.ids.look_up(batch_keys);
      rows.look_up(batch_rows);
#pragma unroll
      for (int u = 0; u < kBatch; ++u) {
        const int64_t position = first + u * step;
        batch_keys[u] =
            position < size ? keys.rule.key(batch_keys[u], keys.ids.dtype, position) : kDropped;
      }
      Value batch[kBatch];
      load(start, batch_keys, batch_rows, batch);
#pragma unroll
      for (int u = 0; u < kBatch; ++u) {
        const int64_t key = batch_keys[u];
        if (key == kDropped) continue;
        const Word word = Words<R>::of(batch[u]);
        const bool may_end_as_zero = Words<R>::kIsSum || word == 0;
        if (may_end_as_zero && table.marks != nullptr && table.marks[key] == 0)
          table.marks[key] = 1;
        f(static_cast<unsigned>(key) * table.width + column, word);
      }
    }
  }

  /// The row of a dropped position may lie anywhere.
  __device__ __forceinline__ void load(const std::byte* start, const int64_t (&batch_keys)[kBatch],
                                       const int64_t (&batch_rows)[kBatch],
                                       Value (&batch)[kBatch]) const {
    const auto load_each = [&](auto read) {
#pragma unroll
      for (int u = 0; u < kBatch; ++u) {
        batch[u] =
            batch_keys[u] == kDropped ? Value{} : read(start + batch_rows[u] * values.strides[1]);
      }
    };
    if (values.dtype == dtype_tag<Value>()) {
      load_each([](const void* from) { return *static_cast<const Value*>(from); });
    } else {
      load_each([&](const void* from) { return load_as<Value>(from, values.dtype); });
    }
  }
};

template <class R>
struct FinishCell {
  using Value = typename R::Value;
  using Word = typename Words<R>::Word;

  Table table;
  Cube start;
  Cube out;
  Filler fill;
  bool in_place;
  Alarm gate;

  __device__ void operator()(int64_t index) const {
    if (gate.has_rung()) return;
    const auto cell = static_cast<unsigned>(index);
    const unsigned key = cell / table.width;
    const unsigned o = cell % table.width / table.inner;
    const unsigned j = cell % table.inner;
    const Word word = static_cast<const Word*>(table.cells)[cell];
    const bool is_untouched = word == 0 && (table.marks == nullptr || table.marks[key] == 0);
    if (is_untouched && in_place) return;
    if (is_untouched && start.data == nullptr) {
      return fill.store(out.at(o, key, j));
    }
    const Value total = word == 0 ? R::identity() : Words<R>::value_of(word);
    out.store(o, key, j,
              start.data == nullptr ? total : R::apply(start.load<Value>(o, key, j), total));
  }
};

template <class R>
void run(const Queue& queue, const Fold& fold, const Ids& ids) {
  using Kernel = FoldIntoTable<R>;
  const Shape& shape = fold.out.shape();
  const bool needs_marks = !fold.start.has_storage() && !Words<R>::kIsFloat &&
                           !(Words<R>::kIsSum && fold.fill.is_zero());
  const int64_t cell_bytes = fold.out.size() * static_cast<int64_t>(sizeof(typename R::Value));
  const int64_t bytes = cell_bytes + (needs_marks ? shape[1] : 0);
  const Scratch<uint8_t> memory = queue.scratch<uint8_t>(bytes);
  queue.set_bytes(memory.get(), 0, bytes);
  const Table table = {memory.get(), needs_marks ? memory.get() + cell_bytes : nullptr,
                       static_cast<int>(shape[0] * shape[2]), static_cast<int>(shape[2])};

  const int64_t size = ids.values.size();
  const auto team_bits = static_cast<int>(std::bit_width(static_cast<unsigned>(table.width - 1)));
  const int64_t blocks = ceil_div(size << team_bits, Kernel::kThreads * Kernel::kBatch);
  const Alarm rows_gate = Speculation::gate(queue);
  const Rejections rejections(queue, ids);
  launch(queue,
         Kernel{KeyReader(ids, rejections.alarm()), size, Cube(fold.values), Integers(fold.rows),
                table, team_bits, rows_gate},
         std::min<int64_t>(blocks, int64_t{queue.traits().multiprocessors} * Kernel::kResident));
  rejections.raise(ids);
  for_each(
      queue, fold.out.size(),
      FinishCell<R>{table, Cube(fold.start), Cube(fold.out), Filler(fold.fill, fold.out.dtype()),
                    fold.start.has_storage() && same_view(fold.start, fold.out),
                    Speculation::gate(queue)});
}

bool suits_atomics(const Fold& fold, const Ids& ids) {
  const bool is_plain = !fold.has_terms() && fold.finish == Finish::None && !fold.averages &&
                        !fold.weights.has_storage();
  if (!is_plain || is_sparse(ids) || fold.out.size() == 0 || fold.out.size() >= UINT32_MAX) {
    return false;
  }
  const int64_t width = fold.out.size() / fold.out.shape()[1];
  return width * itemsize(fold.accumulator) <= tuning::kMostBytesForAtomics;
}

}  // namespace

bool try_fold_unordered(const Queue& queue, const Fold& fold, const Ids& ids) {
  if (!suits_atomics(fold, ids)) return false;
  return visit_reduction(fold.combine, fold.accumulator, [&]<class R>() {
    constexpr bool kHasAtomic = !R::kOrdered && R::kKind != Combine::Prod;
    if constexpr (kHasAtomic) run<R>(queue, fold, ids);
    return kHasAtomic;
  });
}

}  // namespace keyfold::cuda
