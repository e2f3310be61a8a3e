// The general prefix kernel. A lane takes one column from the start of one slot's block to that of
// the next. It runs twice: for the blocks' totals, and with the upper levels for the results.
#pragma once

#include "cuda/prefix/chunks.h"
#include "cuda/prefix/levels.h"
#include "cuda/rows/walk.h"

namespace keyfold::cuda {

struct Operands {
  DType accumulator;
  Operand x;
  Operand decay;  ///< Has no tile if its step is 0.
  Operand segments;
  Operand out;  ///< Shares the tile of `x` if their sizes agree.
  Walk x_and_out;
  const std::byte* initial;  ///< Null if it is absent.
  Walk decay_and_initial;
  bool exclusive;
  bool skips_nan;
  Element first;
  int shared_bytes;
};

template <class Op>
struct ScanBlocks {
  using Value = typename Op::Value;
  using T = AccumulatorOf<Op>;
  static constexpr int kThreads = kWarpLanes;

  Operands operands;
  LevelTables<Op> levels;
  bool writing;

  /// One lane's work and where it stands. Its first block may be followed by the unfinished last
  /// block of the same run, and by runs too short to finish one.
  struct Lane {
    int64_t column = 0;
    int64_t begin = 0;
    int64_t run_begin = 0;
    int count = 0;
    int next_block = 0;
    int depth = 0;
    int64_t id = 0;
    T decay = {};
    T first = {};  ///< Where its runs start, if there is an `initial`, and their first result.
    T delayed = {};
    Value running = Op::identity();
    Value upper[kDeepestLevel] = {};
  };

  __device__ void operator()() const {
    const int64_t items = levels.runs.slots(1) * levels.columns;
    for (int64_t item = grid_thread(); item - warp_lane() < items; item += grid_threads()) {
      Lane lane;
      if (item < items) begin(lane, item / levels.columns, item % levels.columns);
      walk(lane);
      if (item < items && !writing) levels.tables[0][item] = lane.running;
    }
  }

  __device__ void begin(Lane& lane, int64_t slot, int64_t column) const {
    const Unit block = levels.runs.unit(1, slot);
    lane.column = column;
    lane.run_begin = block.run_begin;
    lane.begin = block.run_begin + block.index * kBlock;
    const int64_t rest = (writing ? levels.runs.cut(slot + 1) : levels.runs.length) - lane.begin;
    lane.count = static_cast<int>(writing || rest < kBlock ? rest : kBlock);
    if (operands.initial == nullptr) {
      memcpy(&lane.first, &operands.first, sizeof(T));
    } else {
      lane.first =
          *reinterpret_cast<const T*>(operands.initial + operands.decay_and_initial[column].second);
    }
    if (block.index == 0) lane.running = start(lane);
    if (writing && operands.exclusive) {
      lane.delayed = block.index == 0
                         ? lane.first
                         : result_of(levels.fold(block.run_begin, block.index, column));
    }
  }

  __device__ void walk(Lane& lane) const {
    const Walk::Offsets offsets = operands.x_and_out[lane.column];
    const int64_t decay_offset = kDecays<Op> ? operands.decay_and_initial[lane.column].first : 0;
    const bool decay_varies = kDecays<Op> && operands.decay.step != 0;
    const bool restarts = writing && operands.segments.data != nullptr;
    if (kDecays<Op> && !decay_varies) {
      lane.decay = load_as<T>(operands.decay.data + decay_offset, operands.decay.dtype);
    }
    for (int done = 0; __ballot_sync(kWholeWarp, done < lane.count) != 0; done += kChunk) {
      const int count = lane.count - done < kChunk ? lane.count - done : kChunk;
      const int64_t at = count > 0 ? lane.begin + done : 0;
      move_chunk<true>(operands.x, offsets.first + at * operands.x.step, count);
      if (decay_varies) {
        move_chunk<true>(operands.decay, decay_offset + at * operands.decay.step, count);
      }
      if (restarts) move_chunk<true>(operands.segments, at * operands.segments.step, count);
#pragma unroll 1
      for (int i = 0; i < count; ++i) {
        if (restarts) follow_ids(lane, done + i, i);
        if (writing && done + i == lane.next_block) enter_block(lane);
        if (decay_varies) lane.decay = read(operands.decay, i);
        const T x = read(operands.x, i);
        const bool is_gap = operands.skips_nan && is_nan(x);
        lane.running =
            Op::apply(lane.running, is_gap ? Op::identity() : contribution<Op>(x, lane.decay));
        if (writing) write_result(lane, i);
      }
      if (writing) move_chunk<false>(operands.out, offsets.second + at * operands.out.step, count);
    }
  }

  __device__ void follow_ids(Lane& lane, int done, int i) const {
    const int64_t id = Integers::read(operands.segments.cell(i), operands.segments.dtype);
    if (done > 0 && id != lane.id) {
      lane.running = start(lane);
      lane.delayed = lane.first;
      lane.depth = 0;
      lane.next_block = -1;
    }
    lane.id = id;
  }

  __device__ void enter_block(Lane& lane) const {
    const int64_t done = lane.begin + lane.next_block - lane.run_begin;
    lane.running = done == 0 ? start(lane) : Op::identity();
    lane.depth = depth_at(done);
    lane.next_block += kBlock;
#pragma unroll
    for (int level = 1; level <= kDeepestLevel; ++level) {
      if (level > lane.depth) break;
      lane.upper[level - 1] = levels.loop(level, lane.run_begin, done, lane.column);
    }
  }

  __device__ void write_result(Lane& lane, int i) const {
    Value fold = lane.running;
#pragma unroll
    for (int level = 1; level <= kDeepestLevel; ++level) {
      if (level <= lane.depth) fold = Op::apply(lane.upper[level - 1], fold);
    }
    const T result = operands.exclusive ? lane.delayed : result_of(fold);
    lane.delayed = result_of(fold);
    if (operands.out.dtype == operands.accumulator) {
      *reinterpret_cast<T*>(operands.out.cell(i)) = result;
    } else {
      store_as(operands.out.cell(i), operands.out.dtype, result);
    }
  }

  __device__ T read(const Operand& operand, int i) const {
    return operand.dtype == operands.accumulator ? *reinterpret_cast<const T*>(operand.cell(i))
                                                 : load_as<T>(operand.cell(i), operand.dtype);
  }

  __device__ Value start(const Lane& lane) const {
    return operands.initial == nullptr ? Op::identity() : starting_from<Op>(lane.first);
  }
};

}  // namespace keyfold::cuda
