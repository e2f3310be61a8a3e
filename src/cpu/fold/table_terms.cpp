#include "cpu/fold/table_terms.h"

#include "cpu/fold/scalar_products.h"
#include "cpu/rows/tile_math.h"

namespace keyfold::cpu {

bool takes_plain_values(const Fold& fold) {
  return !fold.rows.has_storage() && !fold.weights.has_storage() && fold.term == Term::Value;
}

TermReader::TermReader(const Fold& fold, int64_t lanes, bool bypasses_l3)
    : fold_(fold),
      values_(fold.values),
      width_(fold.values.shape()[2]),
      limit_(fold.out.shape()[1]),
      reads_past_rows_(lanes > width_),
      bypasses_l3_(bypasses_l3),
      packed_(packed_rows(nullptr, fold.accumulator, itemsize(fold.accumulator),
                          width_ * itemsize(fold.accumulator))),
      most_copied_(std::min(kKeyTile, TermTile::kBytes / (width_ * std::max(values_.item_bytes,
                                                                            packed_.item_bytes)))),
      reads_in_place_(takes_plain_values(fold) && is_packed(values_) &&
                      (!reads_past_rows_ || most_copied_ == kKeyTile)) {
  if (!fold.weights.has_storage()) return;
  weights_ = packed_rows(fold.weights.data(), fold.accumulator, packed_.item_bytes,
                         fold.weights.shape()[1] * packed_.item_bytes);
  is_product_ = is_scalar_product(fold);
}

bool TermReader::is_packed(const Rows& source) const {
  return source.dtype == packed_.dtype && source.has_packed_columns() &&
         source.row_stride == packed_.row_stride;
}

const std::byte* TermReader::read(int64_t first, int64_t n, const uint32_t* keys,
                                  TermTile& tile) const {
  // A padded cell reads into the next row, which the last row of all does not have.
  if (reads_in_place_ && (!reads_past_rows_ || first + n < fold_.values.shape()[1])) {
    return values_.at(0, first);
  }
  const auto position = [first](int64_t i) { return first + i; };
  if (is_product_) return multiply_scalars(position, n, keys, tile);
  if (fold_.rows.has_storage()) {
    gather_values(position, n, keys, tile);
  } else {
    Rows copy = packed_;
    copy.data = tile.terms.data();
    convert_rows(converter(values_.dtype, copy.dtype), starting_at(values_, 0, first), copy, n,
                 width_);
  }
  return apply(weights_.data != nullptr ? weights_.at(0, first) : nullptr, n, keys, tile);
}

const std::byte* TermReader::pick(int64_t first, const uint32_t* picks, int64_t n,
                                  const uint32_t* keys, TermTile& tile) const {
  const auto position = [=](int64_t i) { return first + picks[i]; };
  if (is_product_) return multiply_scalars(position, n, keys, tile);
  gather_values(position, n, keys, tile);
  if (weights_.data == nullptr) return apply(nullptr, n, keys, tile);
  const int64_t stride = weights_.row_stride;
  const std::byte* next_tile = weights_.at(0, first);
  for (int64_t i = 0; i < n; ++i) {
    tile.offsets[i] = picks[i] * stride;
    prefetch_once(bypasses_l3_, next_tile, tile.offsets[i] + kKeyTile * stride);
  }
  pack_rows(weights_, weights_.at(0, first), tile.offsets.data(), n, fold_.weights.shape()[1],
            tile.operands.data());
  return apply(tile.operands.data(), n, keys, tile);
}

const std::byte* TermReader::pick_rows(const Rows& source, const uint32_t* picks, int64_t n,
                                       TermTile& tile) const {
  const int64_t stride = source.row_stride;
  for (int64_t i = 0; i < n; ++i) tile.offsets[i] = picks[i] * stride;
  pack(source, n, tile);
  memset(&tile.terms[n * row_bytes()], 0, kLineBytes);
  return tile.terms.data();
}

/// Calls f(i, row) with the entry of `rows` at each of n positions.
template <class Position, class F>
void TermReader::for_each_row(Position position, int64_t n, const uint32_t* keys, F f) const {
  const Tensor& rows = fold_.rows;
  visit_integer(rows.dtype(), [=, &rows, limit = limit_, bypasses = bypasses_l3_]<class Id>() {
    const Id* ids = rows.data_as<Id>();
    const int64_t step = rows.strides()[0] / int64_t{sizeof(Id)};
    for (int64_t i = 0; i < n; ++i) {
      const Id* id = ids + position(i) * step;
      prefetch_once(bypasses, id, kKeyTile * step * int64_t{sizeof(Id)});
      // The row of a dropped position may be anything.
      const Id row = keys[i] == limit ? Id{0} : *id;
      f(i, static_cast<int64_t>(row));
    }
  });
}

template <class Position>
void TermReader::gather_values(Position position, int64_t n, const uint32_t* keys,
                               TermTile& tile) const {
  const int64_t stride = values_.row_stride;
  if (fold_.rows.has_storage()) {
    for_each_row(position, n, keys,
                 [&tile, stride](int64_t i, int64_t row) { tile.offsets[i] = row * stride; });
  } else {
    for (int64_t i = 0; i < n; ++i) tile.offsets[i] = position(i) * stride;
  }
  pack(values_, n, tile);
}

/// One loop lets the reads of rows, weights and values wait for memory at the same time.
template <class Position>
const std::byte* TermReader::multiply_scalars(Position position, int64_t n, const uint32_t* keys,
                                              TermTile& tile) const {
  visit_real(packed_.dtype, [&]<class T>() {
    const T* weights = fold_.weights.data_as<T>();
    T* terms = reinterpret_cast<T*>(tile.terms.data());
    for_each_row(position, n, keys,
                 [=, values = values_, bypasses = bypasses_l3_](int64_t i, int64_t row) {
                   const T* weight = weights + position(i);
                   prefetch_once(bypasses, weight, kKeyTile * int64_t{sizeof(T)});
                   terms[i] = *weight * *reinterpret_cast<const T*>(values.at(0, row));
                 });
  });
  return tile.terms.data();
}

void TermReader::pack(const Rows& source, int64_t n, TermTile& tile) const {
  const bool converts = source.dtype != packed_.dtype;
  pack_rows(source, source.data, tile.offsets.data(), n, width_,
            converts ? tile.spare.data() : tile.terms.data());
  if (!converts) return;
  converter(source.dtype, packed_.dtype)(tile.spare.data(), source.item_bytes, tile.terms.data(),
                                         packed_.item_bytes, n * width_);
}

const std::byte* TermReader::apply(const std::byte* weights, int64_t n, const uint32_t* keys,
                                   TermTile& tile) const {
  std::byte* terms = tile.terms.data();
  if (weights != nullptr) {
    const int64_t heads = fold_.weights.shape()[1];
    weigh_heads(packed_.dtype, terms, weights, n * heads, width_ / heads, tile.spare.data());
  } else if (fold_.term != Term::Value) {
    if (const Rows center(fold_.center); center.data != nullptr) {
      const auto last = static_cast<uint32_t>(limit_ - 1);
      for (int64_t i = 0; i < n; ++i) tile.offsets[i] = std::min(keys[i], last) * center.row_stride;
      pack_rows(center, center.data, tile.offsets.data(), n, width_, tile.operands.data());
    }
    tile_function(fold_.term, packed_.dtype)(terms, tile.operands.data(), n * width_);
  }
  memset(terms + n * row_bytes(), 0, kLineBytes);
  return terms;
}

}  // namespace keyfold::cpu
