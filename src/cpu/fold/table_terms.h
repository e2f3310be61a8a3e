// What a fold by table takes from each position: its value or row, weighed, with the term applied.
#pragma once

#include "core/backend.h"
#include "cpu/fold/table_cells.h"
#include "cpu/keys/reader.h"
#include "cpu/rows/rows.h"
#include "cpu/rows/tile_terms.h"
#include "cpu/runtime/prefetch.h"

namespace keyfold::cpu {

/// One worker's buffers for up to kKeyTile rows.
struct alignas(kLineBytes) TermTile {
  static constexpr int64_t kBytes = 16 << 10;
  static_assert(kBytes >= kKeyTile * kWidestJoinedBytes, "short rows come in whole tiles");

  std::array<std::byte, kBytes + kLineBytes> terms;
  std::array<std::byte, kBytes> values;  ///< For a fold with terms, which makes them of these.
  std::array<std::byte, kBytes> operands;
  std::array<std::byte, kBytes> spare;
  std::array<std::byte, kBytes / 4> where;
  std::array<int64_t, kKeyTile> offsets;
};

/// Whether the fold takes its values as they are, but for their type.
bool takes_plain_values(const Fold& fold);

/// Gives packed rows of accumulators. They lie in the tile, or in the input if it holds just those.
class TermReader {
 public:
  /// Each row may be read for `lanes` accumulators, which can be more than its width.
  TermReader(const Fold& fold, int64_t lanes, bool bypasses_l3 = false);

  int64_t row_bytes() const { return packed_.row_stride; }
  bool is_packed(const Rows& source) const;
  /// So many rows fit in a tile.
  int64_t most_copied() const { return most_copied_; }
  int64_t most_read() const { return reads_in_place_ ? kKeyTile : most_copied_; }

  /// The terms of n positions from `first` on. Only a fold with rows or a center reads `keys`.
  const std::byte* read(int64_t first, int64_t n, const uint32_t* keys, TermTile& tile) const;
  /// The terms of positions first + picks[i], none of which is dropped.
  const std::byte* pick(int64_t first, const uint32_t* picks, int64_t n, const uint32_t* keys,
                        TermTile& tile) const;
  /// Rows picks[i] of `source`, as they are.
  const std::byte* pick_rows(const Rows& source, const uint32_t* picks, int64_t n,
                             TermTile& tile) const;

 private:
  template <class Position, class F>
  void for_each_row(Position position, int64_t n, const uint32_t* keys, F f) const;
  template <class Position>
  const std::byte* multiply_scalars(Position position, int64_t n, const uint32_t* keys,
                                    TermTile& tile) const;
  template <class Position>
  const std::byte* gather(const Rows& source, DType dtype, Position position, int64_t n,
                          const uint32_t* keys, std::byte* to, TermTile& tile) const;
  const std::byte* stretch(const Rows& source, DType dtype, int64_t first, int64_t n,
                           std::byte* to) const;
  void pack(const Rows& source, DType dtype, int64_t n, std::byte* to, TermTile& tile) const;
  const void* centers(int64_t n, const uint32_t* keys, TermTile& tile) const;
  template <class Position, class Load>
  const std::byte* make_terms(Position position, int64_t n, const uint32_t* keys,
                              const std::byte* weights, TermTile& tile, Load load) const;

  const Fold& fold_;
  Rows values_;
  Rows where_;
  DType value_type_;
  TermMaker make_terms_;  ///< Null unless the fold has terms.
  int64_t width_;
  int64_t limit_;
  bool reads_past_rows_;
  bool bypasses_l3_;
  Rows packed_;   ///< How kernels expect their values; it has no data.
  Rows weights_;  ///< A row for each position, or no data.
  int64_t most_copied_;
  bool reads_in_place_;
  bool is_product_ = false;  ///< By is_scalar_product.
};

}  // namespace keyfold::cpu
