#include "cpu/runtime/memory.h"

#include <sys/mman.h>

#include <cstdlib>

#include "core/arrays/layout.h"
#include "cpu/runtime/memory_limit.h"
#include "cpu/runtime/prefetch.h"
#include "cpu/runtime/spare_pages.h"

namespace keyfold::cpu {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
// From 32 MiB, alignment included, malloc maps fresh pages for every request. Below that, it reuses
// freed ones, which is faster than any page fault.
constexpr size_t kMappedSize = (size_t{32} << 20) - kHugePage;
constexpr size_t kAdvisedSize = 2 * kHugePage;
constexpr size_t kSmallPage = 4096;
constexpr size_t kCountedSize = size_t{1} << 20;
// No process runs in less, so a call that stays below it need not ask for the limit.
constexpr size_t kLeastLimit = size_t{16} << 20;

constexpr size_t whole_huge_pages(size_t bytes) {
  return (bytes + kHugePage - 1) / kHugePage * kHugePage;
}

void* map_huge_pages(size_t bytes) {
  const size_t length = whole_huge_pages(bytes);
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
  const size_t alignment = bytes >= kAdvisedSize ? kHugePage : kLineBytes;
  void* block = std::malloc(bytes + alignment);
  if (block == nullptr) return nullptr;
  void* start =
      static_cast<std::byte*>(block) + alignment - reinterpret_cast<uintptr_t>(block) % alignment;
  static_cast<void**>(start)[-1] = block;
  if (alignment == kHugePage) madvise(start, bytes, MADV_HUGEPAGE);
  if (zeroed) memset(start, 0, bytes);
  return start;
}

void* obtain(size_t bytes, bool zeroed) {
  if (bytes < kMappedSize) return allocate_on_heap(bytes, zeroed);
  void* spare = zeroed ? nullptr : take_spare(whole_huge_pages(bytes));
  return spare != nullptr ? spare : map_huge_pages(bytes);
}

/// Adds the bytes to the call's account. Throws MemoryError if that would pass the limit.
OperatorName::Account charge(size_t bytes) {
  OperatorName::Account account = OperatorName::account();
  const size_t held = account->fetch_add(bytes);
  if (held < kLeastLimit && bytes < kLeastLimit) return account;
  const size_t limit = memory_limit();
  if (bytes <= limit && held <= limit - bytes) return account;
  *account -= bytes;
  fail<MemoryError>("cannot allocate ", bytes, " bytes",
                    held > 0 ? join_text(" beside the call's other ", held) : "",
                    ", since this process may use ", limit, "; ask for a smaller result");
}

Tensor own(Memory memory, const Shape& shape, DType dtype) {
  void* data = memory.get();
  return Tensor::borrow(data, shape, dtype, {.owner = std::move(memory)});
}

}  // namespace

void Release::operator()(void* memory) const {
  if (account) *account -= bytes;
  if (bytes < kMappedSize) {
    std::free(static_cast<void**>(memory)[-1]);
  } else if (is_scratch) {
    keep_spare(memory, whole_huge_pages(bytes));
  } else {
    munmap(memory, whole_huge_pages(bytes));
  }
}

Memory allocate_memory(int64_t count, int64_t size, bool zeroed) {
  size_t bytes = 0;
  if (!__builtin_mul_overflow(count, size, &bytes)) {
    Release release = {bytes, bytes >= kCountedSize ? charge(bytes) : nullptr, !zeroed};
    void* memory = obtain(bytes, zeroed);
    if (memory == nullptr) {
      unmap_spares();
      memory = obtain(bytes, zeroed);
    }
    if (memory != nullptr) return {memory, std::move(release)};
    if (release.account) *release.account -= bytes;
  }
  fail<MemoryError>("cannot allocate ", count, " elements of ", size,
                    " bytes; free some memory, or ask for a smaller result");
}

Tensor allocate(const Shape& shape, DType dtype) {
  const int64_t count = element_count(shape);
  const bool is_mapped = count >= int64_t{kMappedSize} / itemsize(dtype);
  return own(allocate_memory(count, itemsize(dtype), is_mapped), shape, dtype);
}

Tensor allocate_scratch(const Shape& shape, DType dtype) {
  return own(allocate_memory(element_count(shape), itemsize(dtype)), shape, dtype);
}

bool allocates_zeros(int64_t bytes) { return bytes >= int64_t{kMappedSize}; }

void expect_writes(const Tensor& zeros, int64_t rows, int64_t row_bytes) {
  // A small page costs several times as much for each byte as a huge one.
  constexpr int64_t kFewestPagesPerWrite = 4;
  const int64_t bytes = zeros.size() * itemsize(zeros.dtype());
  if (rows < bytes / kFewestPagesPerWrite / (row_bytes + int64_t{kSmallPage})) {
    madvise(zeros.data(), whole_huge_pages(bytes), MADV_NOHUGEPAGE);
  }
}

}  // namespace keyfold::cpu
