#include "cuda/runtime/memory.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "core/runtime/allocator_scope.h"

namespace keyfold::cuda {
namespace {

// The pool keeps free memory, and parked blocks may hold some, up to this fraction of a GPU's.
constexpr int64_t kCachedFraction = 8;

using StreamId = unsigned long long;  // Unlike a handle, never given to another stream.

StreamId id_of(cudaStream_t stream) {
  StreamId id = 0;
  check(cudaStreamGetId(stream, &id));
  return id;
}

[[noreturn]] void refuse(int gpu, int64_t bytes) {
  fail<MemoryError>("cannot allocate ", bytes, " bytes on ", Device{DeviceKind::Cuda, gpu},
                    "; free some memory, such as a framework's cache, or use smaller arrays");
}

struct Block {
  void* address = nullptr;
  int64_t bytes = 0;
  std::weak_ptr<void> owner;
  std::vector<StreamId> streams;  ///< Those that may still have work queued on it.
  std::vector<Event> last_uses;   ///< The end of that work on streams that were crossed off.
  bool on_default_stream = false;
  bool in_graph = false;  ///< Its last owner may be a graph, whose clean-up must not call CUDA.
};

class Arena {
 public:
  static Arena& of(int gpu) {
    // Never destroyed: results can be released after static destructors have run.
    static auto* const arenas = new std::vector<Arena>(gpu_count());
    Arena& arena = (*arenas)[gpu];
    std::call_once(arena.opened_, [&] { arena.open(gpu); });
    return arena;
  }

  /// Allocates in the order of `handle`, which need not be the caller's stream.
  void* take(const Stream& caller, cudaStream_t handle, int64_t bytes) {
    if (pool_ == nullptr) {
      fail<Error>(Device{DeviceKind::Cuda, gpu_},
                  " has no memory pools, which a Plan and any array but PyTorch's or CuPy's need; "
                  "on a virtual GPU, turn on unified memory");
    }
    void* address = nullptr;
    const auto attempt = [&] {
      if (bytes > traits_of(gpu_).memory_bytes) return cudaErrorMemoryAllocation;
      return cudaMallocFromPoolAsync(&address, std::max<int64_t>(bytes, 1), pool_, handle);
    };
    const RelaxedCapture relaxed;
    cudaError_t status = attempt();
    if (status == cudaErrorMemoryAllocation && caller.graph == nullptr) {
      drain(caller.handle);
      status = attempt();
    }
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      refuse(gpu_, bytes);
    }
    check(status);
    return address;
  }

  std::shared_ptr<void> take_lasting(const Stream& stream, int64_t bytes) {
    // Allocated inside a graph, a result would be allocated anew by each replay.
    const bool aside = stream.graph != nullptr;
    void* const address = take(stream, aside ? own_stream_ : stream.handle, bytes);
    std::shared_ptr<void> owner(address, [this](void* released) { release(released); });
    {
      const std::lock_guard lock(mutex_);
      live_[address] = {address, bytes, owner};
    }
    count_lasting(bytes);
    if (aside) {
      const RelaxedCapture relaxed;
      check(cudaStreamSynchronize(own_stream_));
    }
    note_use(stream, address);
    return owner;
  }

  void note_use(const Stream& stream, const void* address) {
    if (!holds(address)) return;
    const StreamId id = stream.graph == nullptr ? id_of(stream.handle) : 0;
    std::shared_ptr<void> for_graph;
    {
      const std::lock_guard lock(mutex_);
      Block* const block = find(address);
      if (block == nullptr) return;
      if (stream.graph != nullptr) {
        block->in_graph = true;
        for_graph = block->owner.lock();
      } else if (std::ranges::count(block->streams, id) == 0) {
        block->streams.push_back(id);
        block->on_default_stream |= stream.handle == cudaStreamLegacy;
      }
    }
    if (for_graph) give_to_graph(stream.graph, for_graph);
  }

  void collect(cudaStream_t stream) {
    std::list<Block> blocks = unpark();
    if (blocks.empty()) return;
    // CUDA is called without the lock, which a graph's clean-up takes on a thread of the driver.
    const RelaxedCapture relaxed;
    const StreamId id = id_of(stream);
    for (Block& block : blocks) {
      const bool crossed_off = std::erase(block.streams, id) > 0;
      if (block.streams.empty()) {
        for (const Event& use : block.last_uses) check(cudaStreamWaitEvent(stream, use.get(), 0));
        check(cudaFreeAsync(block.address, stream));
        count_lasting(-block.bytes);
      } else if (crossed_off) {
        block.last_uses.push_back(record_event(stream));
      }
    }
    blocks.remove_if([](const Block& block) { return block.streams.empty(); });
    const std::lock_guard lock(mutex_);
    parked_.splice(parked_.end(), blocks);
  }

  /// Whether streams that never came back have left too much behind.
  bool is_clogged() {
    constexpr size_t kMostParked = 4096;
    const std::lock_guard lock(mutex_);
    int64_t bytes = 0;
    for (const Block& block : parked_) bytes += block.bytes;
    return bytes > cached_bytes() || parked_.size() > kMostParked;
  }

  /// Gives back all the memory that it can. No stream needs a parked block once the whole GPU has
  /// been waited for, but that ends any other thread's capture, so it is done only for such blocks.
  void drain(cudaStream_t caller) {
    if (pool_ == nullptr) return;
    const RelaxedCapture relaxed;
    const std::list<Block> blocks = unpark();
    cudaGetLastError();
    check(blocks.empty() ? cudaStreamSynchronize(caller) : cudaDeviceSynchronize());
    for (const Block& block : blocks) {
      check(cudaFreeAsync(block.address, own_stream_));
      count_lasting(-block.bytes);
    }
    check(cudaStreamSynchronize(own_stream_));
    check(cudaMemPoolTrimTo(pool_, 0));
  }

 private:
  int64_t cached_bytes() const { return traits_of(gpu_).memory_bytes / kCachedFraction; }

  void open(int gpu) {
    gpu_ = gpu;
    if (!traits_of(gpu).has_pools) return;
    const RelaxedCapture relaxed;
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = gpu;
    check(cudaMemPoolCreate(&pool_, &properties));
    count_lasting(0);
    check(cudaStreamCreateWithFlags(&own_stream_, cudaStreamNonBlocking));
  }

  /// CUDA's threshold counts memory in use too. If it stood still, a pool that holds many results
  /// would unmap its scratch at each wait.
  void count_lasting(int64_t change) {
    const int64_t step = cached_bytes() / kCachedFraction;
    uint64_t kept = (lasting_bytes_ += change) / step * step + cached_bytes();
    if (threshold_.exchange(kept) == kept) return;
    const RelaxedCapture relaxed;
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept));
  }

  bool holds(const void* address) {
    const std::lock_guard lock(mutex_);
    return find(address) != nullptr;
  }

  Block* find(const void* address) {
    const auto after = live_.upper_bound(address);
    if (after == live_.begin()) return nullptr;
    Block& block = std::prev(after)->second;
    const void* const end = static_cast<const std::byte*>(block.address) + block.bytes;
    return address == block.address || std::less()(address, end) ? &block : nullptr;
  }

  std::list<Block> unpark() {
    const std::lock_guard lock(mutex_);
    return std::exchange(parked_, {});
  }

  static void give_to_graph(cudaGraph_t graph, const std::shared_ptr<void>& owner) {
    const auto drop = [](void* held) { delete static_cast<std::shared_ptr<void>*>(held); };
    cudaUserObject_t object = nullptr;
    check(cudaUserObjectCreate(&object, new std::shared_ptr<void>(owner), drop, 1,
                               cudaUserObjectNoDestructorSync));
    check(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
  }

  void release(void* address) noexcept {
    try {
      if (!park(address)) return;
      const DeviceGuard guard(gpu_);
      if (capturing_graph(cudaStreamLegacy) == nullptr) collect(cudaStreamLegacy);
    } catch (const std::exception&) {
      // CUDA is shutting down, or a capture bars the default stream: the block stays parked.
    }
  }

  /// Returns whether the default stream, which always exists, can deal with the block at once.
  bool park(void* address) {
    const std::lock_guard lock(mutex_);
    const auto node = live_.extract(address);
    if (node.empty()) return false;
    parked_.push_back(node.mapped());
    return node.mapped().on_default_stream && !node.mapped().in_graph;
  }

  int gpu_ = 0;
  std::once_flag opened_;
  cudaMemPool_t pool_ = nullptr;
  cudaStream_t own_stream_ = nullptr;
  std::atomic<int64_t> lasting_bytes_ = 0;
  std::atomic<uint64_t> threshold_ = 0;
  std::mutex mutex_;
  std::map<const void*, Block> live_;
  std::list<Block> parked_;
};

std::shared_ptr<void> ask(const AllocatorScope::Allocate& allocate, const Stream& stream,
                          int64_t bytes) {
  if (bytes > traits_of(stream.gpu).memory_bytes) refuse(stream.gpu, bytes);
  const auto attempt = [&] { return allocate(stream.gpu, std::max<int64_t>(bytes, 1)); };
  std::shared_ptr<void> memory = attempt();
  if (!memory && stream.graph == nullptr) {
    Arena::of(stream.gpu).drain(stream.handle);
    memory = attempt();
  }
  if (!memory) refuse(stream.gpu, bytes);
  return memory;
}

}  // namespace

Stream::Stream(int gpu, void* handle)
    : gpu(gpu),
      handle(handle == nullptr ? cudaStreamLegacy : static_cast<cudaStream_t>(handle)),
      graph(capturing_graph(this->handle)) {}

std::shared_ptr<void> allocate_scratch(const Stream& stream, int64_t bytes) {
  if (const auto* allocate = AllocatorScope::current()) return ask(*allocate, stream, bytes);
  return {Arena::of(stream.gpu).take(stream, stream.handle, bytes),
          [handle = stream.handle](void* address) {
            const RelaxedCapture relaxed;
            cudaFreeAsync(address, handle);
          }};
}

std::shared_ptr<void> allocate_lasting(const Stream& stream, int64_t bytes) {
  const auto* allocate = AllocatorScope::current();
  if (allocate != nullptr && !PlanMemoryScope::is_open()) return ask(*allocate, stream, bytes);
  Arena& arena = Arena::of(stream.gpu);
  if (stream.graph == nullptr && arena.is_clogged()) arena.drain(stream.handle);
  return arena.take_lasting(stream, bytes);
}

void note_use(const Stream& stream, const void* address) {
  Arena::of(stream.gpu).note_use(stream, address);
}

void collect_parked(const Stream& stream) {
  if (stream.graph == nullptr) Arena::of(stream.gpu).collect(stream.handle);
}

void order_after(cudaStream_t producer, cudaStream_t waiter) {
  check(cudaStreamWaitEvent(waiter, record_event(producer).get(), 0));
}

}  // namespace keyfold::cuda
