#include "cuda/keys/survey.h"

#include <atomic>

#include "cuda/kernels.h"
#include "cuda/keys/reader.h"

namespace keyfold::cuda {
namespace {

/// Each output is optional.
struct SurveyIds {
  static constexpr int kThreads = 256;
  static constexpr int kBatch = tuning::kLoadsInFlight / 2;  // Each id comes with the one before.
  KeyReader keys;
  int64_t size;
  Counter* largest = nullptr;  ///< The complement of the largest key plus one.
  Alarm disorder;              ///< Rings for an id that is not its own key, or is below the last.
  int* streak = nullptr;
  int streak_if_sorted = 0;  ///< Only for a single block, or else equal to `streak`'s value.
  int streak_otherwise = 0;

  __device__ void operator()() const {
    int64_t most = kDropped;
    bool is_sorted = true;
    for (int64_t first = grid_thread(); first < size; first += kBatch * grid_threads()) {
      read_batch(first, most, is_sorted);
    }
    if (largest != nullptr) note_largest(most);
    const bool has_disorder = __syncthreads_or(is_sorted ? 0 : 1) != 0;
    if (threadIdx.x != 0) return;
    if (has_disorder) ring(disorder, 0);
    if (streak != nullptr && (has_disorder || gridDim.x == 1)) {
      *streak = has_disorder ? streak_otherwise : streak_if_sorted;
    }
  }

  __device__ __forceinline__ void read_batch(int64_t first, int64_t& most, bool& is_sorted) const {
    int64_t ids[2 * kBatch];
#pragma unroll
    for (int u = 0; u < kBatch; ++u) {
      ids[u] = position_of(first, u);
      ids[kBatch + u] = maximum<int64_t>(ids[u] - 1, 0);
    }
    keys.ids.look_up(ids);
#pragma unroll
    for (int u = 0; u < kBatch; ++u) {
      const int64_t key = keys.rule.key(ids[u], keys.ids.dtype, position_of(first, u));
      most = maximum(most, key);
      is_sorted &= key != kDropped && key == ids[u] && ids[kBatch + u] <= key;
    }
  }

  __device__ int64_t position_of(int64_t first, int u) const {
    return minimum(first + u * grid_threads(), size - 1);
  }

  __device__ void note_largest(int64_t most) const {
    const Counter found = ~(static_cast<Counter>(largest_in_warp(most)) + 1);
    if (warp_lane() == 0 && found < *largest) atomicMin(largest, found);
  }
};

void launch_survey(const Queue& queue, const SurveyIds& survey) {
  launch(queue, survey,
         blocks_for(queue, ceil_div(survey.size, SurveyIds::kBatch), SurveyIds::kThreads));
}

/// Above 0 if the last ids with that many keys looked sorted. Kernels write it.
int& streak_for(int64_t limit) {
  constexpr int kStreaks = 1021;  // A prime, so that round numbers of keys do not share one.
  static int* const streaks = allocate_pinned_words(kStreaks);
  return streaks[limit % kStreaks];
}

}  // namespace

Survey survey(const Queue& queue, const Ids& ids) {
  const int64_t size = ids.values.size();
  if (size == 0) return {};
  struct Found {
    Counter rejected;
    Counter largest;
    Counter disorder;
  };
  const Scratch<Found> slots = queue.scratch<Found>(1);
  queue.set_bytes(slots.get(), 0xff, sizeof(Found));
  launch_survey(queue, {.keys = KeyReader(ids, {&slots->rejected}),
                        .size = size,
                        .largest = &slots->largest,
                        .disorder = {&slots->disorder}});
  const Found found = queue.read(slots.get());
  if (found.rejected != kNoPosition) {
    reject_at(queue, static_cast<int64_t>(found.rejected), ids.values, ids.rule, ids.label);
  }
  return {static_cast<int64_t>(~found.largest - 1), found.disorder == kNoPosition};
}

bool take_as_sorted(const Queue& queue, const Ids& ids) {
  Speculation* const speculation = Speculation::of(queue);
  // A call that would not wait must not guess.
  if (speculation == nullptr || !can_reject(ids) || ids.values.size() == 0) return ids.are_sorted;
  int& shared_streak = streak_for(ids.rule.limit);
  const int streak = std::atomic_ref(shared_streak).load(std::memory_order_relaxed);
  if (streak > 0) {
    launch_survey(queue, {.keys = KeyReader(ids),
                          .size = ids.values.size(),
                          .disorder = speculation->alarm(),
                          .streak = &shared_streak,
                          .streak_if_sorted = streak,
                          .streak_otherwise = -tuning::kSortsAfterWrongGuess});
    speculation->expect();
    return true;
  }
  const int64_t size =
      std::min<int64_t>(ids.values.size(), SurveyIds::kThreads * SurveyIds::kBatch);
  const Ids sample = {ids.values.view({size}, {ids.values.size() / size * ids.values.strides()[0]}),
                      ids.rule};
  launch_survey(queue, {.keys = KeyReader(sample),
                        .size = size,
                        .streak = &shared_streak,
                        .streak_if_sorted = streak + 1,
                        .streak_otherwise = streak});
  return false;
}

}  // namespace keyfold::cuda
