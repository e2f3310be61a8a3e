// Gathers and assignments, which move rows without reading them.
#include "cuda/kernels.h"
#include "cuda/keys/group.h"
#include "cuda/keys/reader.h"
#include "cuda/rows/words.h"

namespace keyfold::cuda {
namespace {

/// Between by_position[o, i] and by_key[o, key of i], a word to a thread.
struct RowMove {
  KeyReader keys;
  Cube by_position;
  Cube by_key;
  int64_t length;
  int64_t words;
  bool gathers;
  Alarm gate;
};

template <class Word>
struct MoveRowWord {
  RowMove move;

  __device__ void operator()(int64_t index) const {
    if (move.gate.has_rung()) return;
    const Place place(index, move.length, move.words);
    const int64_t key = move.keys[place.i];
    Word* const positioned =
        reinterpret_cast<Word*>(move.by_position.at(place.o, place.i, place.j));
    if (key == kDropped) {
      if (move.gathers) *positioned = Word{};
      return;
    }
    Word* const keyed = reinterpret_cast<Word*>(move.by_key.at(place.o, key, place.j));
    *(move.gathers ? positioned : keyed) = *(move.gathers ? keyed : positioned);
  }
};

void move_rows(const Queue& queue, const KeyReader& keys, const Tensor& by_position,
               const Tensor& by_key, bool gathers) {
  const Shape& shape = by_position.shape();
  const int64_t width = itemsize(by_position.dtype());
  const int64_t word = std::min(row_word(by_position), row_word(by_key));
  RowMove move = {keys,
                  Cube(by_position),
                  Cube(by_key),
                  shape[1],
                  shape[2] * width / word,
                  gathers,
                  gathers ? Alarm{} : Speculation::gate(queue)};
  if (word > width) move.by_position.strides[2] = move.by_key.strides[2] = word;
  visit_word(word, [&]<class Word>() {
    for_each(queue, shape[0] * shape[1] * move.words, MoveRowWord<Word>{move});
  });
}

struct NoteLastPosition {
  Counter* last;

  __device__ void operator()(int64_t position, int64_t key) const {
    const auto here = static_cast<Counter>(position);
    if (key != kDropped && here > last[key]) atomicMax(&last[key], here);
  }
};

struct KeepIfLast {
  KeyReader keys;
  const Counter* last;
  int64_t* winners;

  __device__ void operator()(int64_t position) const {
    const int64_t key = keys[position];
    const bool wins = key != kDropped && last[key] == static_cast<Counter>(position);
    winners[position] = wins ? key : kDropped;
  }
};

struct KeepEndOfRun {
  Integers sorted_keys;
  Integers order;
  int64_t size;
  int64_t limit;
  int64_t* winners;

  __device__ void operator()(int64_t sorted) const {
    const int64_t key = sorted_keys[sorted];
    const bool wins = key < limit && (sorted + 1 == size || sorted_keys[sorted + 1] != key);
    winners[order[sorted]] = wins ? key : kDropped;
  }
};

/// Each position's key if no later position has the same, else kDropped.
Tensor last_of_each_key(const Queue& queue, const Ids& ids) {
  const int64_t size = ids.values.size();
  const int64_t limit = ids.rule.limit;
  if (is_sparse(ids)) {
    const Pairs sorted = sort_by_key(queue, ids, Lifetime::Call);
    Tensor winners = queue.temporary({size}, DType::Int64);
    for_each(queue, size,
             KeepEndOfRun{Integers(sorted.keys), Integers(sorted.payload), size, limit,
                          winners.data_as<int64_t>()});
    return winners;
  }
  const Scratch<Counter> last = queue.scratch<Counter>(limit);
  queue.set_bytes(last.get(), 0, limit * static_cast<int64_t>(sizeof(Counter)));
  for_each_key(queue, ids, NoteLastPosition{last.get()}).raise(ids);
  Tensor winners = queue.temporary({size}, DType::Int64);
  for_each(queue, size, KeepIfLast{KeyReader(ids), last.get(), winners.data_as<int64_t>()});
  return winners;
}

}  // namespace

void gather(const Queue& queue, const Tensor& data, const Ids& ids, const Tensor& out) {
  if (out.size() == 0) return check_ids(queue, ids);
  const Rejections rejections(queue, ids);
  move_rows(queue, KeyReader(ids, rejections.alarm()), out, data, true);
  rejections.raise(ids);
}

void assign(const Queue& queue, const Assign& assign, const Ids& ids) {
  const Ids winners = {last_of_each_key(queue, ids), {.limit = ids.rule.limit, .drop_below = true}};
  copy(queue, assign.start, assign.out);
  if (assign.updates.size() > 0)
    move_rows(queue, KeyReader(winners), assign.updates, assign.out, false);
}

}  // namespace keyfold::cuda
