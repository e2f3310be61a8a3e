// Host memory that the kernels of any GPU can write, so that no copy has to fetch their news.
#pragma once

#include <memory>

namespace keyfold::cuda {

/// That many zeros, which are never freed: freeing pinned memory waits for the whole GPU.
int* allocate_pinned_words(int count);

using PinnedWord = std::shared_ptr<int>;

/// A zero. Release it only once no kernel can write to it.
PinnedWord take_pinned_word();

}  // namespace keyfold::cuda
