#include "gpu_scope.h"

#include <map>

namespace keyfold::python {
namespace {

struct Block {
  nb::handle owner;
  uintptr_t end = 0;
};

/// By first address. The GIL guards it, and tensors can outlive static objects.
std::map<uintptr_t, Block>& blocks = *new std::map<uintptr_t, Block>;

void release(void* memory) {
  if (!nb::is_alive()) return;
  const nb::gil_scoped_acquire locked;
  // The owner may run any Python code as it goes, so it leaves the map first.
  const nb::handle owner = blocks.extract(reinterpret_cast<uintptr_t>(memory)).mapped().owner;
  owner.dec_ref();
}

std::shared_ptr<void> allocate(nb::handle stream, int gpu, int64_t bytes) {
  const nb::gil_scoped_acquire locked;
  const nb::object found = stream.attr("allocate")(gpu, bytes);
  if (found.is_none()) return nullptr;
  const auto address = nb::cast<uintptr_t>(found[0]);
  blocks[address] = {nb::object(found[1]).release(), address + bytes};
  return {reinterpret_cast<void*>(address), release};
}

AllocatorScope::Allocate allocator_of(nb::handle stream) {
  if (stream.is_none() || stream.attr("allocate").is_none()) return {};
  return [stream](int gpu, int64_t bytes) { return allocate(stream, gpu, bytes); };
}

}  // namespace

GpuScope::GpuScope(nb::handle stream)
    : stream_(stream.is_none() ? nullptr : PyLong_AsVoidPtr(stream.ptr())),
      allocator_(allocator_of(stream)) {}

nb::object find_block(const Tensor& tensor) {
  const auto address = reinterpret_cast<uintptr_t>(tensor.data());
  const auto after = blocks.upper_bound(address);
  if (after == blocks.begin()) return nb::none();
  const auto& [first, block] = *std::prev(after);
  if (address >= block.end) return nb::none();
  return nb::make_tuple(block.owner, address - first);
}

}  // namespace keyfold::python
