#include "cpu/runtime/memory.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <cstdlib>
#include <fstream>

#include "core/arrays/layout.h"
#include "core/fail.h"

namespace keyfold::cpu {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20;
// From this size malloc maps fresh pages for every request. Below it, it reuses freed ones, which
// is faster than any page fault.
constexpr size_t kMappedSize = size_t{32} << 20;
constexpr size_t kAdvisedSize = 2 * kHugePage;

constexpr size_t round_up(size_t value, size_t step) { return (value + step - 1) / step * step; }

/// Linux grants more than it has and kills the process later, so the limit is checked here.
size_t memory_limit() {
  struct sysinfo machine = {};
  sysinfo(&machine);
  size_t ram = machine.totalram * machine.mem_unit;
  size_t container = 0;
  if (std::ifstream("/sys/fs/cgroup/memory.max") >> container) ram = std::min(ram, container);
  return ram + machine.totalswap * machine.mem_unit;
}

void* map_huge_pages(size_t bytes) {
  static const size_t limit = memory_limit();
  if (bytes > limit) return nullptr;
  const size_t length = round_up(bytes, kHugePage);
  void* mapped =
      mmap(nullptr, length + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const size_t lead = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  std::byte* start = static_cast<std::byte*>(mapped) + lead;
  if (lead > 0) munmap(mapped, lead);
  munmap(start + length, kHugePage - lead);
  madvise(start, length, MADV_HUGEPAGE);
  return start;
}

/// Aligns by hand, with malloc's own pointer just below: aligned_alloc is several times slower.
void* allocate_on_heap(size_t bytes, bool zeroed) {
  const size_t alignment = bytes >= kAdvisedSize ? kHugePage : kCacheLine;
  void* block = std::malloc(bytes + alignment);
  if (block == nullptr) return nullptr;
  void* start =
      static_cast<std::byte*>(block) + alignment - reinterpret_cast<uintptr_t>(block) % alignment;
  static_cast<void**>(start)[-1] = block;
  if (alignment == kHugePage) madvise(start, bytes, MADV_HUGEPAGE);
  if (zeroed) memset(start, 0, bytes);
  return start;
}

Tensor own(Memory memory, const Shape& shape, DType dtype) {
  void* data = memory.get();
  return Tensor::borrow(data, shape, dtype, {.owner = std::move(memory)});
}

}  // namespace

void Release::operator()(void* memory) const {
  if (bytes >= kMappedSize) {
    munmap(memory, round_up(bytes, kHugePage));
  } else {
    std::free(static_cast<void**>(memory)[-1]);
  }
}

Memory allocate_memory(int64_t count, int64_t size, bool zeroed) {
  size_t bytes = 0;
  if (!__builtin_mul_overflow(count, size, &bytes)) {
    void* memory = bytes >= kMappedSize ? map_huge_pages(bytes) : allocate_on_heap(bytes, zeroed);
    if (memory != nullptr) return {memory, Release{bytes}};
  }
  fail<MemoryError>("cannot allocate ", count, " elements of ", size,
                    " bytes; free some memory, or ask for a smaller result");
}

Tensor allocate(const Shape& shape, DType dtype) {
  return own(allocate_memory(element_count(shape), itemsize(dtype)), shape, dtype);
}

bool allocates_zeros(int64_t bytes) { return bytes >= int64_t{kMappedSize}; }

}  // namespace keyfold::cpu
