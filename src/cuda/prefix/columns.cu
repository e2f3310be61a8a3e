#include "cuda/prefix/columns.h"

#include "cuda/rows/access.h"
#include "cuda/runtime/launch.h"

namespace keyfold::cuda {
namespace {

/// Positions that a thread loads ahead. So few threads must each keep many loads under way.
constexpr int kBatch = 32;
constexpr int kColumnsPerMultiprocessor = 64;

/// Columns of stored type E, with levels 0 and 1 in registers.
template <class Op, class E>
struct ScanColumns {
  using Value = typename Op::Value;
  static constexpr int kThreads = 64;
  static_assert(kBlock % kBatch == 0);

  Cube x;  ///< All four are (outer, column, position).
  Cube decay;
  Cube initial;
  Cube out;
  int64_t columns;
  int64_t items;
  int length;
  bool exclusive;

  struct Batch {
    E x[kBatch];
    E decay[kDecays<Op> ? kBatch : 1];
  };

  __device__ bool decay_varies() const { return kDecays<Op> && decay.strides[2] != 0; }

  __device__ void operator()() const {
    for (int64_t item = grid_thread(); item < items; item += grid_threads()) {
      scan(item / columns, item % columns);
    }
  }

  __device__ __forceinline__ static void load_batch(const Cube& from, int64_t outer, int64_t column,
                                                    int first, E (&to)[kBatch]) {
    const std::byte* address = from.at(outer, column, first);
#pragma unroll
    for (E& element : to) {
      element = *reinterpret_cast<const E*>(address);
      address += from.strides[2];
    }
  }

  __device__ __forceinline__ void load(Batch& batch, int64_t outer, int64_t column,
                                       int first) const {
    load_batch(x, outer, column, first, batch.x);
    if constexpr (kDecays<Op>) {
      if (decay_varies()) load_batch(decay, outer, column, first, batch.decay);
    }
  }

  // Whole batches have a loop of their own: a way out of an unrolled one costs a move for each
  // register that it may have left unloaded.
  __device__ __forceinline__ void scan(int64_t outer, int64_t column) const {
    const float fixed_factor = kDecays<Op> ? decay.load<float>(outer, column, 0) : 0;
    float delayed = initial.data != nullptr ? initial.load<float>(outer, column, 0) : 0;
    Value running = starting_from<Op>(delayed);
    Value upper = Op::identity();
    std::byte* to = out.at(outer, column, 0);
    int first = 0;
    const auto step = [&](E value, E factor) {
      running = Op::apply(running,
                          contribution<Op>(convert<float>(value),
                                           decay_varies() ? convert<float>(factor) : fixed_factor));
      const float result = result_of(first < kBlock ? running : Op::apply(upper, running));
      *reinterpret_cast<E*>(to) = convert<E>(exclusive ? delayed : result);
      delayed = result;
      to += out.strides[2];
    };

    Batch next = {};
    if (length >= kBatch) load(next, outer, column, 0);
    for (; first + kBatch <= length; first += kBatch) {
      const Batch batch = next;
      if (first + 2 * kBatch <= length) load(next, outer, column, first + kBatch);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) step(batch.x[i], batch.decay[kDecays<Op> ? i : 0]);
      if ((first + kBatch) % kBlock == 0) {
        upper = Op::apply(upper, running);
        running = Op::identity();
      }
    }
    for (int at = first; at < length; ++at) {
      const auto read = [&](const Cube& from) {
        return *reinterpret_cast<const E*>(from.at(outer, column, at));
      };
      step(read(x), decay_varies() ? read(decay) : E{});
    }
  }
};

Cube as_cube(const Tensor& tensor) {
  if (!tensor.has_storage() || tensor.rank() == 3) return Cube(tensor);
  return Cube(tensor.view(Shape{1}.append(tensor.shape()), Strides{0}.append(tensor.strides())));
}

template <class Op, class E>
void run(const Queue& queue, const Prefix& prefix) {
  using Kernel = ScanColumns<Op, E>;
  const Shape& shape = prefix.x.shape();
  const Kernel kernel = {.x = as_cube(prefix.x),
                         .decay = as_cube(prefix.decay),
                         .initial = as_cube(prefix.initial),
                         .out = as_cube(prefix.out),
                         .columns = shape[shape.size() - 2],
                         .items = prefix.x.size() / shape.back(),
                         .length = static_cast<int>(shape.back()),
                         .exclusive = prefix.exclusive};
  launch(queue, kernel, blocks_for(queue, kernel.items, Kernel::kThreads));
}

bool has_types_for_columns(const Prefix& prefix) {
  const DType stored = prefix.x.dtype();
  const bool decay_fits = !prefix.decay.has_storage() || prefix.decay.dtype() == stored ||
                          prefix.decay.strides().back() == 0;
  return prefix.combine == Combine::Sum && !prefix.logarithms &&
         prefix.accumulator == DType::Float32 && prefix.out.dtype() == stored && decay_fits;
}

bool has_shape_for_columns(const Prefix& prefix, const DeviceTraits& traits) {
  const int axis = prefix.x.rank() - 2;
  const int64_t length = prefix.x.shape().back();
  const int64_t size = itemsize(prefix.x.dtype());
  return !prefix.segments.has_storage() && prefix.x.rank() <= 3 && length <= span_of(2) &&
         prefix.x.strides()[axis] == size && prefix.out.strides()[axis] == size &&
         prefix.x.shape()[axis] >= kWarpLanes &&
         prefix.x.size() / length >= traits.multiprocessors * kColumnsPerMultiprocessor;
}

}  // namespace

bool try_prefix_by_columns(const Queue& queue, const Prefix& prefix) {
  if (!has_types_for_columns(prefix) || !has_shape_for_columns(prefix, queue.traits()))
    return false;
  const auto run_stored = [&]<class E>() {
    if (prefix.decay.has_storage()) return run<Decay<float>, E>(queue, prefix);
    run<Reduction<Combine::Sum, float>, E>(queue, prefix);
  };
  switch (prefix.x.dtype()) {
    case DType::Float16: run_stored.operator()<Float16>(); break;
    case DType::BFloat16: run_stored.operator()<BFloat16>(); break;
    default: run_stored.operator()<float>();
  }
  return true;
}

}  // namespace keyfold::cuda
