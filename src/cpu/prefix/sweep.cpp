#include "cpu/prefix/sweep.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/prefix/sweep.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/runtime/isa.h"
#include "cpu/runtime/prefetch.h"

HWY_BEFORE_NAMESPACE();
namespace keyfold::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// The values of kLanes columns. The loops over them have a fixed length, and become vectors.
/// A pack is never copied as a whole: GCC would do so in halves, which stalls the loads that
/// follow.
template <class Op, int kLanes>
struct Pack {
  using T = AccumulatorOf<Op>;

  struct View {
    const T* results;
    const T* scales;
  };

  HWY_INLINE static void copy(const T* from, T* to) {
    for (int lane = 0; lane < kLanes; ++lane) to[lane] = from[lane];
  }

  HWY_INLINE View view() const { return {results, scales}; }

  HWY_INLINE void assign(View other) {
    copy(other.results, results);
    if constexpr (kDecays<Op>) copy(other.scales, scales);
  }

  HWY_INLINE void join(View first, View next) {
    if constexpr (kLanes == 1 || is_arithmetic()) {
      for (int lane = 0; lane < kLanes; ++lane) join(first, next, lane);
    } else {
      // Unrolled, a pack stays in registers, but GCC then vectorises only plain arithmetic.
#pragma GCC unroll 1
      for (int lane = 0; lane < kLanes; ++lane) join(first, next, lane);
    }
  }

  HWY_INLINE void join(View first, View next, int lane) {
    if constexpr (kDecays<Op>) {
      const auto map = Op::apply({first.scales[lane], first.results[lane]},
                                 {next.scales[lane], next.results[lane]});
      scales[lane] = map.scale;
      results[lane] = map.offset;
    } else {
      results[lane] = Op::apply(first.results[lane], next.results[lane]);
    }
  }

  static constexpr bool is_arithmetic() {
    return std::is_integral_v<T> || std::is_same_v<Op, Reduction<Combine::Sum, T>> ||
           (!kIsComplex<T> && (kDecays<Op> || std::is_same_v<Op, Reduction<Combine::Prod, T>>));
  }

  T results[kLanes];
  T scales[kLanes];  ///< Only a decay uses them.
};

/// Taken branches bound a lone column's loop. In a pack, the hint would keep GCC from vectorising.
template <int kLanes>
HWY_INLINE bool is_rare(bool condition) {
  if constexpr (kLanes == 1) return HWY_UNLIKELY(condition);
  return condition;
}

template <class Op, int kLanes>
HWY_INLINE void sweep_pack(const Sweep& sweep, int64_t offset) {
  using P = Pack<Op, kLanes>;
  const auto at = [&](std::byte* row) { return reinterpret_cast<typename P::T*>(row + offset); };
  const auto level = [&](int64_t index) {
    const TileRows rows = sweep.levels.from(kDecays<Op> ? 2 * index : index);
    return typename P::View{at(rows.data), at(rows.data + rows.stride)};
  };

  P running;
  running.assign(level(0));
  for (int64_t row = 0; row < sweep.rows; ++row) {
    const Tile tile = sweep.tile.from(row);
    if (is_rare<kLanes>(sweep.restarts != nullptr && sweep.restarts[row])) {
      running.assign(level(-1));
      if (sweep.delayed != nullptr) {
        memcpy(at(sweep.delayed), at(sweep.delayed - sweep.levels.stride), sizeof(P::results));
      }
    }
    running.join(running.view(), {at(tile.x.data), kDecays<Op> ? at(tile.decay.data) : nullptr});
    if (sweep.tile.out.data == nullptr) continue;
    P fold;
    fold.assign(running.view());
    for (int above = 1; above <= sweep.depth; ++above) fold.join(level(above), fold.view());
    if (!is_rare<kLanes>(sweep.delayed != nullptr)) {
      P::copy(fold.results, at(tile.out.data));
    } else {
      memcpy(at(tile.out.data), at(sweep.delayed), sizeof(P::results));
      P::copy(fold.results, at(sweep.delayed));
    }
  }
  P::copy(running.results, at(sweep.levels.data));
  if constexpr (kDecays<Op>) P::copy(running.scales, at(sweep.levels.from(1).data));
}

template <class Op>
void run_sweep(const Sweep& shared) {
  constexpr int64_t kSize = sizeof(AccumulatorOf<Op>);
  const Sweep sweep = shared;  // No store can alias a copy, so it stays in registers.
  const int64_t bytes = sweep.width * kSize;
  int64_t offset = 0;
  for (; offset + kPackBytes <= bytes; offset += kPackBytes) {
    sweep_pack<Op, kPackBytes / kSize>(sweep, offset);
  }
  for (; offset < bytes; offset += kSize) sweep_pack<Op, 1>(sweep, offset);
}

SweepKernel choose_sweep(const Prefix& prefix) {
  return visit_prefix(prefix, []<class Op>() {
    SweepKernel kernel = {run_sweep<Op>, sizeof(AccumulatorOf<Op>), kDecays<Op> ? 2 : 1};
    kernel.identity[0] = Element::of(result_of(Op::identity()));
    if constexpr (kDecays<Op>) kernel.identity[1] = Element::of(Op::identity().scale);
    return kernel;
  });
}

constexpr int64_t kPrefetchLines = 4;

/// The side of the squares that are transposed in registers.
template <int64_t kSize>
constexpr int64_t kSide = HWY_TARGET == HWY_SCALAR ? 1 : 16 / kSize;

template <int64_t kSize, int64_t kCount>
HWY_INLINE void transpose_square(TileRows from, TileRows to) {
  if constexpr (kCount == 1) {
    memcpy(to.data, from.data, kSize);
  } else {
#if HWY_TARGET != HWY_SCALAR
    using Bits = hwy::UnsignedFromSize<kSize>;
    const hn::Full128<Bits> d;
    hn::Vec<decltype(d)> rows[kCount];
    for (int i = 0; i < kCount; ++i) {
      rows[i] = hn::LoadU(d, reinterpret_cast<const Bits*>(from.from(i).data));
    }
    // Each perfect shuffle moves one bit of the row number into the column number.
    for (int64_t round = 1; round < kCount; round *= 2) {
      hn::Vec<decltype(d)> shuffled[kCount];
      for (int i = 0; i < kCount / 2; ++i) {
        shuffled[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + kCount / 2]);
        shuffled[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + kCount / 2]);
      }
      for (int i = 0; i < kCount; ++i) rows[i] = shuffled[i];
    }
    for (int i = 0; i < kCount; ++i) {
      hn::StoreU(rows[i], d, reinterpret_cast<Bits*>(to.from(i).data));
    }
#endif
  }
}

/// Transposes kCount lines.
template <int64_t kSize, bool kIntoTile, int64_t kCount>
HWY_INLINE void transpose_band(TileRows lines, TileRows tile, int64_t length) {
  const auto move = [&]<int64_t kSquare>(int64_t line, int64_t i) {
    const TileRows in_lines = {lines.from(line).data + i * kSize, lines.stride};
    const TileRows in_tile = {tile.from(i).data + line * kSize, tile.stride};
    transpose_square<kSize, kSquare>(kIntoTile ? in_lines : in_tile,
                                     kIntoTile ? in_tile : in_lines);
  };
  int64_t i = 0;
  for (constexpr int64_t kStep = kLineBytes / kSize; i + kStep <= length; i += kStep) {
    // Lines read side by side are too short for the processor to see where they lead.
    for (int64_t line = kPrefetchLines; line < kPrefetchLines + kCount; ++line) {
      __builtin_prefetch(lines.from(line).data + i * kSize);
    }
    for (int64_t j = 0; j < kStep; j += kCount) move.template operator()<kCount>(0, i + j);
  }
  for (; i + kCount <= length; i += kCount) move.template operator()<kCount>(0, i);
  for (; i < length; ++i) {
    for (int64_t line = 0; line < kCount; ++line) move.template operator()<1>(line, i);
  }
}

template <int64_t kSize, bool kIntoTile>
void transpose(TileRows lines, TileRows tile, int64_t count, int64_t length) {
  const auto columns_from = [&](int64_t line) {
    return TileRows{tile.data + line * kSize, tile.stride};
  };
  int64_t line = 0;
  for (; line + kSide<kSize> <= count; line += kSide<kSize>) {
    transpose_band<kSize, kIntoTile, kSide<kSize>>(lines.from(line), columns_from(line), length);
  }
  for (; line < count; ++line) {
    transpose_band<kSize, kIntoTile, 1>(lines.from(line), columns_from(line), length);
  }
}

Transposer choose_transposer(int64_t size, bool into_tile) {
  if (size == 4) return into_tile ? transpose<4, true> : transpose<4, false>;
  if (size == 8) return into_tile ? transpose<8, true> : transpose<8, false>;
  return into_tile ? transpose<16, true> : transpose<16, false>;
}

}  // namespace
}  // namespace keyfold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace keyfold::cpu {
namespace {

KEYFOLD_BUILDS(choose_sweep);
KEYFOLD_BUILDS(choose_transposer);

}  // namespace

SweepKernel sweep_kernel(const Prefix& prefix) { return KEYFOLD_DISPATCH(choose_sweep)(prefix); }

Transposer transposer(int64_t size, bool into_tile) {
  return KEYFOLD_DISPATCH(choose_transposer)(size, into_tile);
}

}  // namespace keyfold::cpu
#endif
