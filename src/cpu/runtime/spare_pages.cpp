#include "cpu/runtime/spare_pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

#include "cpu/runtime/memory_limit.h"

namespace keyfold::cpu {
namespace {

constexpr size_t kPartsOfLimit = 16;

struct Mapping {
  void* start = nullptr;
  size_t length = 0;
};

// Nobody waits for this: in a forked child, its holder may not exist.
std::mutex mutex;
std::array<Mapping, 8> spares;  ///< The newest first.

void unmap(Mapping& mapping) {
  if (mapping.start != nullptr) munmap(mapping.start, mapping.length);
  mapping = {};
}

}  // namespace

void keep_spare(void* start, size_t length) {
  Mapping freed = {start, length};
  const std::unique_lock lock(mutex, std::try_to_lock);
  static const size_t kBound = std::min(kMostSpareBytes, memory_limit() / kPartsOfLimit);
  if (!lock || length > kBound || madvise(start, length, MADV_FREE) != 0) return unmap(freed);
  size_t kept = 0;
  for (Mapping& spare : spares) {
    if (freed.start != nullptr) std::swap(spare, freed);
    if ((kept += spare.length) > kBound) unmap(spare);
  }
  unmap(freed);
}

void* take_spare(size_t length) {
  const std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock) return nullptr;
  auto* found = std::ranges::find(spares, length, &Mapping::length);
  return found == spares.end() ? nullptr : std::exchange(*found, {}).start;
}

void unmap_spares() {
  const std::unique_lock lock(mutex, std::try_to_lock);
  if (lock) std::ranges::for_each(spares, unmap);
}

}  // namespace keyfold::cpu
