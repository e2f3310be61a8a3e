#include "cuda/keys/sort.h"

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

namespace keyfold::cuda {
namespace {

/// CUB's convention: a first call without memory says how much the second needs.
template <class Call>
void with_workspace(const Queue& queue, const Call& call) {
  size_t bytes = 0;
  check(call(nullptr, bytes));
  check(call(queue.scratch<std::byte>(static_cast<int64_t>(bytes)).get(), bytes));
}

template <class Word>
Pairs sort_words(const Queue& queue, const Pairs& given, const Pairs& spare, int bits) {
  cub::DoubleBuffer<Word> keys(given.keys.data_as<Word>(), spare.keys.data_as<Word>());
  cub::DoubleBuffer<Word> payload(given.payload.data_as<Word>(), spare.payload.data_as<Word>());
  const auto size = static_cast<Word>(given.keys.size());
  with_workspace(queue, [&](void* workspace, size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(workspace, bytes, keys, payload, size, 0, bits,
                                           queue.stream());
  });
  return {(keys.selector == 0 ? given : spare).keys,
          (payload.selector == 0 ? given : spare).payload};
}

}  // namespace

Pairs sort_pairs(const Queue& queue, Pairs pairs, int bits, Lifetime lifetime) {
  if (bits == 0 || pairs.keys.size() < 2) return pairs;
  const Pairs spare = {queue.temporary(pairs.keys.shape(), pairs.keys.dtype()),
                       queue.allocate(pairs.payload.shape(), pairs.payload.dtype(), lifetime)};
  return itemsize(pairs.keys.dtype()) == 4 ? sort_words<uint32_t>(queue, pairs, spare, bits)
                                           : sort_words<uint64_t>(queue, pairs, spare, bits);
}

Pairs sort_copy_of_pairs(const Queue& queue, const Pairs& pairs, int bits) {
  if (bits == 0 || pairs.keys.size() < 2) return pairs;
  Pairs sorted = {queue.temporary(pairs.keys.shape(), pairs.keys.dtype()),
                  queue.temporary(pairs.payload.shape(), pairs.payload.dtype())};
  with_workspace(queue, [&](void* workspace, size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(
        workspace, bytes, pairs.keys.data_as<const uint32_t>(), sorted.keys.data_as<uint32_t>(),
        pairs.payload.data_as<const uint32_t>(), sorted.payload.data_as<uint32_t>(),
        static_cast<uint32_t>(pairs.keys.size()), 0, bits, queue.stream());
  });
  return sorted;
}

void exclusive_sum(const Queue& queue, int64_t* numbers, int64_t size) {
  with_workspace(queue, [&](void* workspace, size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(workspace, bytes, numbers, numbers, size, queue.stream());
  });
}

}  // namespace keyfold::cuda
