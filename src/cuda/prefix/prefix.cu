// Chooses and launches the prefix kernels. Nothing here waits for the device.
#include <cstdlib>

#include "cuda/kernels.h"
#include "cuda/prefix/blocks.h"
#include "cuda/prefix/columns.h"
#include "cuda/prefix/rows.h"

namespace keyfold::cuda {
namespace {

/// A warp for each slot finds where the ids last change in the 256 positions up to it, or 0.
struct FindLastChanges {
  static constexpr int kThreads = 256;
  Integers ids;
  int64_t slots;
  int64_t* changes;

  __device__ void operator()() const {
    const int64_t warps = grid_threads() / kWarpLanes;
    for (int64_t slot = grid_thread() / kWarpLanes; slot < slots; slot += warps) {
      int64_t last = 0;
      for (int back = kBlock - 1 - warp_lane(); slot > 0 && back >= 0; back -= kWarpLanes) {
        const int64_t position = slot * kBlock - back;
        if (ids[position] != ids[position - 1]) last = position;
      }
      last = largest_in_warp(last);
      if (warp_lane() == 0) changes[slot] = last;
    }
  }
};

/// Runs::begins, as the running maximum of the last changes.
Tensor find_run_begins(const Queue& queue, const Tensor& segments, int64_t slots) {
  Tensor begins = queue.temporary({1, slots}, DType::Int64);
  launch(queue, FindLastChanges{Integers(segments), slots, begins.data_as<int64_t>()},
         blocks_for(queue, slots * kWarpLanes, FindLastChanges::kThreads));
  prefix(queue, {.combine = Combine::Max, .accumulator = DType::Int64, .x = begins, .out = begins});
  return begins;
}

/// Whether a lane's positions lie closer together than neighbouring lanes do.
bool is_transposed(const Tensor& tensor) {
  constexpr int64_t kSector = 32;
  if (tensor.shape().back() < kChunk / 2) return false;
  if (tensor.rank() == 1 || tensor.size() == tensor.shape().back()) return true;
  const int64_t column_stride = std::abs(tensor.strides()[tensor.rank() - 2]);
  return std::abs(tensor.strides().back()) < std::max(column_stride, kSector);
}

Operands describe_operands(const Prefix& prefix) {
  int shared_bytes = kFirstTile;
  const auto describe = [&](const Tensor& tensor, bool has_tile) {
    if (!tensor.has_storage()) return Operand{};
    const Operand operand = {tensor.data<std::byte>(),
                             tensor.strides().back(),
                             tensor.dtype(),
                             static_cast<int>(itemsize(tensor.dtype())),
                             shared_bytes,
                             is_transposed(tensor)};
    if (has_tile) shared_bytes += kWarpLanes * kTilePitch * operand.size;
    return operand;
  };
  const bool has_decay = prefix.decay.has_storage();
  const Operand x = describe(prefix.x, true);
  const Operand decay = describe(prefix.decay, has_decay && prefix.decay.strides().back() != 0);
  const Operand segments = describe(prefix.segments, true);
  Operand out = describe(prefix.out, itemsize(prefix.out.dtype()) != x.size);
  if (out.size == x.size) out.tile = x.tile;

  const Shape columns = prefix.x.shape().slice(0, prefix.x.rank() - 1);
  const auto strides_of = [&](const Tensor& tensor) {
    return (tensor.has_storage() ? tensor : prefix.x).strides();
  };
  return {.accumulator = prefix.accumulator,
          .x = x,
          .decay = decay,
          .segments = segments,
          .out = out,
          .x_and_out = Walk(columns, prefix.x.strides(), prefix.out.strides()),
          .initial = prefix.initial.data<std::byte>(),
          .decay_and_initial = Walk(columns, strides_of(prefix.decay), strides_of(prefix.initial)),
          .exclusive = prefix.exclusive,
          .skips_nan = prefix.skips_nan,
          .first = prefix.first,
          .shared_bytes = shared_bytes};
}

template <class Op>
void scan_blocks(const Queue& queue, const Operands& operands, const Runs& runs, int64_t columns) {
  scan_in_two_passes<Op>(queue, runs, columns, [&]<bool kWrites>(const LevelTables<Op>& levels) {
    launch(queue, ScanBlocks<Op>{operands, levels, kWrites},
           ceil_div(runs.slots(1) * columns, kWarpLanes), operands.shared_bytes);
  });
}

}  // namespace

void prefix(const Queue& queue, const Prefix& prefix) {
  Runs runs = {prefix.x.shape().back()};
  if (runs.length > span_of(kDeepestLevel + 1)) {
    fail<ValueError>("axis has ", runs.length, " positions; a GPU scans at most 2^40");
  }
  if (!prefix.skips_nan &&
      (try_prefix_by_columns(queue, prefix) || try_prefix_by_rows(queue, prefix)))
    return;
  Tensor run_begins;
  if (prefix.segments.has_storage() && runs.slots(1) > 1) {
    run_begins = find_run_begins(queue, prefix.segments, runs.slots(1));
    runs.begins = run_begins.data_as<int64_t>();
  }
  const Operands operands = describe_operands(prefix);
  visit_prefix(prefix, [&]<class Op>() {
    scan_blocks<Op>(queue, operands, runs, prefix.x.size() / runs.length);
  });
}

}  // namespace keyfold::cuda
