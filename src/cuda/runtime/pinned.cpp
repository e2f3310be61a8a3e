#include "cuda/runtime/pinned.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "cuda/runtime/device.h"

namespace keyfold::cuda {

int* allocate_pinned_words(int count) {
  const RelaxedCapture relaxed;
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, count * sizeof(int), cudaHostAllocPortable | cudaHostAllocMapped));
  std::fill_n(static_cast<int*>(memory), count, 0);
  return static_cast<int*>(memory);
}

PinnedWord take_pinned_word() {
  constexpr int kWordsAtATime = 256;
  struct Shelf {
    std::mutex mutex;
    std::vector<int*> words;
  };
  static Shelf& shelf = *new Shelf;  // Calls can run after static destructors have.
  std::unique_lock lock(shelf.mutex);
  if (shelf.words.empty()) {
    int* const words = allocate_pinned_words(kWordsAtATime);
    for (int index = 0; index < kWordsAtATime; ++index) shelf.words.push_back(words + index);
  }
  int* const word = shelf.words.back();
  shelf.words.pop_back();
  lock.unlock();
  *word = 0;
  return {word, [](int* released) {
            const std::lock_guard held(shelf.mutex);
            shelf.words.push_back(released);
          }};
}

}  // namespace keyfold::cuda
