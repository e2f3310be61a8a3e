// The general kernel's two passes, for types and strides that are known when it is compiled.
#include "cuda/prefix/rows.h"

#include "core/arrays/layout.h"
#include "cuda/prefix/levels.h"
#include "cuda/rows/access.h"
#include "cuda/rows/walk.h"

namespace keyfold::cuda {
namespace {

constexpr int kTurn = kWarpLanes;  ///< Positions that each lane takes at a time.

/// A lane takes one block of one row. The warp moves each lane's turn together, through a tile.
template <class In, class T, class Out, bool kWrites>
struct SumRows {
  using Op = Reduction<Combine::Sum, T>;
  static constexpr int kWarps = 4;
  static constexpr int kThreads = kWarps * kWarpLanes;
  static constexpr int kResident = 4;

  const std::byte* x;
  std::byte* out;
  Walk x_and_out;
  const std::byte* initial;
  Walk to_initial;
  bool exclusive;
  LevelTables<Op> levels;

  struct alignas(16) Stretch {
    int64_t offset;  ///< In bytes.
    int count;
  };
  struct Shared {
    Stretch from[kWarpLanes];
    Stretch to[kWarpLanes];
    T tile[kWarpLanes][kTurn + 1];  // The spare cell puts the rows in different banks.
  };
  struct Lane {
    T running;
    T delayed;
    T upper[kDeepestLevel];
  };

  /// Adding it changes nothing, not even -0.
  __device__ static T neutral() { return -T{0}; }

  __device__ void operator()() const {
    __shared__ Shared of_warps[kWarps];
    Shared& shared = of_warps[threadIdx.x / kWarpLanes];
    const int64_t slots = levels.runs.slots(1);
    const int64_t items = slots * levels.columns;
    for (int64_t item = grid_thread(); item - warp_lane() < items; item += grid_threads()) {
      const int64_t row = minimum(item, items - 1) / slots;
      const int64_t slot = minimum(item, items - 1) - row * slots;
      const auto count =
          static_cast<int>(item < items ? minimum(levels.runs.length - slot * kBlock, kBlock) : 0);
      const Walk::Offsets offsets = x_and_out[row];
      __syncwarp();
      shared.from[warp_lane()] = {offsets.first + slot * kBlock * int64_t{sizeof(In)}, count};
      shared.to[warp_lane()] = {offsets.second + slot * kBlock * int64_t{sizeof(Out)}, count};
      Lane lane = begin(row, slot);
#pragma unroll 1
      for (int done = 0; __ballot_sync(kWholeWarp, done < count) != 0; done += kTurn) {
        take_turn(shared, done + warp_lane(), lane);
      }
      if (!kWrites && item < items) levels.at(1, slot, row) = lane.running;
    }
  }

  __device__ Lane begin(int64_t row, int64_t slot) const {
    Lane lane = {};
    if (slot == 0 && initial != nullptr) {
      lane.running = lane.delayed = *reinterpret_cast<const T*>(initial + to_initial[row].first);
    }
    if constexpr (kWrites) {
      if (slot > 0 && exclusive) lane.delayed = levels.fold(0, slot, row);
      const int depth = depth_at(slot * kBlock);
#pragma unroll
      for (int level = 1; level <= kDeepestLevel; ++level) {
        lane.upper[level - 1] =
            level <= depth ? levels.loop(level, 0, slot * kBlock, row) : neutral();
      }
    }
    return lane;
  }

  /// This thread moves that position of every lane's block, and sums its own block's turn.
  __device__ __forceinline__ void take_turn(Shared& shared, int position, Lane& lane) const {
    __syncwarp();
    const std::byte* const source = x + position * sizeof(In);
    In loaded[kWarpLanes];
#pragma unroll
    for (int owner = 0; owner < kWarpLanes; ++owner) {
      const Stretch from = shared.from[owner];
      loaded[owner] = position < from.count ? *reinterpret_cast<const In*>(source + from.offset)
                                            : convert<In>(neutral());
    }
#pragma unroll
    for (int owner = 0; owner < kWarpLanes; ++owner) {
      shared.tile[owner][warp_lane()] = convert<T>(loaded[owner]);
    }
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kTurn; ++i) sum_cell(shared.tile[warp_lane()][i], lane);
    if constexpr (kWrites) {
      std::byte* const target = out + position * sizeof(Out);
      __syncwarp();
#pragma unroll
      for (int owner = 0; owner < kWarpLanes; ++owner) {
        const Stretch to = shared.to[owner];
        const auto result = convert<Out>(shared.tile[owner][warp_lane()]);
        if (position < to.count) *reinterpret_cast<Out*>(target + to.offset) = result;
      }
    }
  }

  __device__ __forceinline__ void sum_cell(T& cell, Lane& lane) const {
    lane.running = Op::apply(lane.running, cell);
    if constexpr (kWrites) {
      T fold = lane.running;
#pragma unroll
      for (const T upper : lane.upper) fold = Op::apply(upper, fold);
      cell = exclusive ? lane.delayed : fold;
      lane.delayed = fold;
    }
  }
};

template <class In, class T, class Out>
bool try_types(const Queue& queue, const Prefix& prefix) {
  if (prefix.x.dtype() != dtype_tag<In>() || prefix.accumulator != dtype_tag<T>() ||
      prefix.out.dtype() != dtype_tag<Out>()) {
    return false;
  }
  const Shape rows = prefix.x.shape().slice(0, prefix.x.rank() - 1);
  const Strides& initial = (prefix.initial.has_storage() ? prefix.initial : prefix.x).strides();
  const auto pass = [&]<bool kWrites>(const LevelTables<Reduction<Combine::Sum, T>>& levels) {
    using Kernel = SumRows<In, T, Out, kWrites>;
    launch(queue,
           Kernel{prefix.x.data<std::byte>(), prefix.out.data<std::byte>(),
                  Walk(rows, prefix.x.strides(), prefix.out.strides()),
                  prefix.initial.data<std::byte>(), Walk(rows, initial, initial), prefix.exclusive,
                  levels},
           ceil_div(levels.runs.slots(1) * levels.columns, Kernel::kThreads));
  };
  scan_in_two_passes<Reduction<Combine::Sum, T>>(queue, {prefix.x.shape().back()},
                                                 element_count(rows), pass);
  return true;
}

bool is_packed(const Tensor& tensor) { return tensor.strides().back() == itemsize(tensor.dtype()); }

}  // namespace

bool try_prefix_by_rows(const Queue& queue, const Prefix& prefix) {
  const bool is_plain_sum = prefix.combine == Combine::Sum && !prefix.logarithms &&
                            !prefix.decay.has_storage() && !prefix.segments.has_storage();
  if (!is_plain_sum || !is_packed(prefix.x) || !is_packed(prefix.out) ||
      prefix.x.shape().back() < kTurn / 2) {
    return false;
  }
  return try_types<float, float, float>(queue, prefix) ||
         try_types<Float16, float, Float16>(queue, prefix) ||
         try_types<BFloat16, float, BFloat16>(queue, prefix) ||
         try_types<double, double, double>(queue, prefix) ||
         try_types<int32_t, int32_t, int32_t>(queue, prefix) ||
         try_types<int32_t, int64_t, int64_t>(queue, prefix) ||
         try_types<int64_t, int64_t, int64_t>(queue, prefix) ||
         try_types<Bool8, int64_t, int64_t>(queue, prefix);
}

}  // namespace keyfold::cuda
