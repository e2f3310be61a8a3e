// The counters of a counting sort on several workers.
#pragma once

#include <numeric>
#include <utility>

#include "cpu/runtime/memory.h"
#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {

/// A Word for each worker and bucket: first a count, and then the next slot to fill.
template <class Word>
class Cursors {
 public:
  Cursors() = default;
  Cursors(int workers, int64_t buckets)
      : workers_(workers), buckets_(buckets), words_(workers * stride()) {}

  Word* of(int worker) const { return words_.data() + worker * stride(); }
  Word* cleared(int worker) const { return std::fill_n(of(worker), buckets_, 0) - buckets_; }

  /// Turns the counts into slots from `first` on, and notes where each bucket starts.
  void assign_slots(int64_t first, int64_t* starts) const {
    const int helpers =
        workers_for(workers_ * buckets_, tuning::kCopiedBytesPerWorker / int64_t{sizeof(Word)});
    // Each pass reads the workers' counters front to back.
    parallel_ranges(helpers, buckets_, [&](int, int64_t begin, int64_t end) {
      std::fill(starts + begin, starts + end, 0);
      for (int worker = 0; worker < workers_; ++worker) {
        Word* words = of(worker);
        for (int64_t i = begin; i < end; ++i) {
          starts[i] += static_cast<int64_t>(std::exchange(words[i], static_cast<Word>(starts[i])));
        }
      }
    });
    std::exclusive_scan(starts, starts + buckets_, starts, first);
    parallel_ranges(helpers, buckets_, [&](int, int64_t begin, int64_t end) {
      for (int worker = 0; worker < workers_; ++worker) {
        Word* words = of(worker);
        for (int64_t i = begin; i < end; ++i) words[i] += static_cast<Word>(starts[i]);
      }
    });
  }

 private:
  /// Workers share no cache line.
  int64_t stride() const { return buckets_ + 16; }

  int workers_ = 0;
  int64_t buckets_ = 0;
  Scratch<Word> words_;
};

}  // namespace keyfold::cpu
