#include "cpu/fold/table_terms.h"

#include "cpu/fold/scalar_products.h"
#include "cpu/rows/tile_math.h"

namespace keyfold::cpu {
namespace {

bool are_laid_out_alike(const Rows& source, const Rows& packed) {
  return source.dtype == packed.dtype && source.has_packed_columns() &&
         source.row_stride == packed.row_stride;
}

}  // namespace

bool takes_plain_values(const Fold& fold) {
  return !fold.rows.has_storage() && !fold.weights.has_storage() && !fold.has_terms();
}

TermReader::TermReader(const Fold& fold, int64_t lanes, bool bypasses_l3)
    : fold_(fold),
      values_(fold.values),
      where_(fold.where),
      value_type_(fold.value_type()),
      make_terms_(fold.has_terms() ? term_maker(fold) : nullptr),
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
  const int64_t item_bytes = itemsize(value_type_);
  weights_ = packed_rows(fold.weights.data(), value_type_, item_bytes,
                         fold.weights.shape()[1] * item_bytes);
  is_product_ = is_scalar_product(fold);
}

bool TermReader::is_packed(const Rows& source) const { return are_laid_out_alike(source, packed_); }

const std::byte* TermReader::read(int64_t first, int64_t n, const uint32_t* keys,
                                  TermTile& tile) const {
  // A padded cell reads into the next row, which the last row of all does not have.
  if (reads_in_place_ && (!reads_past_rows_ || first + n < fold_.values.shape()[1])) {
    return values_.at(0, first);
  }
  const auto position = [first](int64_t i) { return first + i; };
  if (is_product_) return multiply_scalars(position, n, keys, tile);
  const std::byte* weights = weights_.data != nullptr ? weights_.at(0, first) : nullptr;
  return make_terms(
      position, n, keys, weights, tile, [&](const Rows& source, DType dtype, std::byte* to) {
        return fold_.rows.has_storage() ? gather(source, dtype, position, n, keys, to, tile)
                                        : stretch(source, dtype, first, n, to);
      });
}

const std::byte* TermReader::pick(int64_t first, const uint32_t* picks, int64_t n,
                                  const uint32_t* keys, TermTile& tile) const {
  const auto position = [=](int64_t i) { return first + picks[i]; };
  if (is_product_) return multiply_scalars(position, n, keys, tile);
  const auto load = [&](const Rows& source, DType dtype, std::byte* to) {
    return gather(source, dtype, position, n, keys, to, tile);
  };
  if (weights_.data == nullptr) return make_terms(position, n, keys, nullptr, tile, load);
  const int64_t stride = weights_.row_stride;
  const std::byte* next_tile = weights_.at(0, first);
  for (int64_t i = 0; i < n; ++i) {
    tile.offsets[i] = picks[i] * stride;
    prefetch_once(bypasses_l3_, next_tile, tile.offsets[i] + kKeyTile * stride);
  }
  pack_rows(weights_, weights_.at(0, first), tile.offsets.data(), n, fold_.weights.shape()[1],
            tile.operands.data());
  return make_terms(position, n, keys, tile.operands.data(), tile, load);
}

const std::byte* TermReader::pick_rows(const Rows& source, const uint32_t* picks, int64_t n,
                                       TermTile& tile) const {
  const int64_t stride = source.row_stride;
  for (int64_t i = 0; i < n; ++i) tile.offsets[i] = picks[i] * stride;
  pack(source, packed_.dtype, n, tile.terms.data(), tile);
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

/// Packs the rows of `source`, which is the values or their mask, that n positions take.
template <class Position>
const std::byte* TermReader::gather(const Rows& source, DType dtype, Position position, int64_t n,
                                    const uint32_t* keys, std::byte* to, TermTile& tile) const {
  const int64_t stride = source.row_stride;
  if (width_ == 1 && source.dtype == dtype && stride == source.item_bytes &&
      !fold_.rows.has_storage()) {
    gather_scalars(source, position, n, to);
    return to;
  }
  if (fold_.rows.has_storage()) {
    for_each_row(position, n, keys,
                 [&tile, stride](int64_t i, int64_t row) { tile.offsets[i] = row * stride; });
  } else {
    for (int64_t i = 0; i < n; ++i) tile.offsets[i] = position(i) * stride;
  }
  pack(source, dtype, n, to, tile);
  return to;
}

/// The same for neighbouring rows. Terms are made straight from those that are packed already.
const std::byte* TermReader::stretch(const Rows& source, DType dtype, int64_t first, int64_t n,
                                     std::byte* to) const {
  const Rows copy = packed_rows(to, dtype, itemsize(dtype), width_ * itemsize(dtype));
  if (make_terms_ != nullptr && are_laid_out_alike(source, copy)) return source.at(0, first);
  convert_rows(converter(source.dtype, dtype), starting_at(source, 0, first), copy, n, width_);
  return to;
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

/// Converts the rows at the tile's offsets.
void TermReader::pack(const Rows& source, DType dtype, int64_t n, std::byte* to,
                      TermTile& tile) const {
  const bool converts = source.dtype != dtype;
  pack_rows(source, source.data, tile.offsets.data(), n, width_, converts ? tile.spare.data() : to);
  if (!converts) return;
  converter(source.dtype, dtype)(tile.spare.data(), source.item_bytes, to, itemsize(dtype),
                                 n * width_);
}

/// Null if the fold has none.
const void* TermReader::centers(int64_t n, const uint32_t* keys, TermTile& tile) const {
  const Rows center(fold_.center);
  if (center.data == nullptr) return nullptr;
  const auto last = static_cast<uint32_t>(limit_ - 1);
  std::byte* const to = tile.operands.data();
  if (width_ > 1) {
    for (int64_t i = 0; i < n; ++i) tile.offsets[i] = std::min(keys[i], last) * center.row_stride;
    pack_rows(center, center.data, tile.offsets.data(), n, width_, to);
    return to;
  }
  gather_scalars(
      center, [=](int64_t i) { return int64_t{std::min(keys[i], last)}; }, n, to);
  return to;
}

/// load(source, dtype, buffer) returns the packed rows of `source` that the positions take.
template <class Position, class Load>
const std::byte* TermReader::make_terms(Position position, int64_t n, const uint32_t* keys,
                                        const std::byte* weights, TermTile& tile, Load load) const {
  std::byte* const terms = tile.terms.data();
  TermSource source = {.rows = n, .width = width_};
  source.values = load(values_, value_type_, make_terms_ != nullptr ? tile.values.data() : terms);
  if (where_.data != nullptr) {
    source.where = reinterpret_cast<const uint8_t*>(load(where_, DType::Bool, tile.where.data()));
  }
  if (weights != nullptr) {
    const int64_t heads = fold_.weights.shape()[1];
    source.operands =
        weight_of_each(value_type_, weights, n * heads, width_ / heads, tile.spare.data());
  } else if (fold_.term != Term::Value) {
    source.operands = centers(n, keys, tile);
  }
  if (takes_positions(fold_.term)) {
    for (int64_t i = 0; i < n; ++i) tile.offsets[i] = position(i);
    source.positions = tile.offsets.data();
  }
  if (make_terms_ != nullptr) {
    make_terms_(fold_, source, terms);
  } else if (weights != nullptr) {
    weigh_function(value_type_)(terms, source.operands, n * width_);
  }
  memset(terms + n * row_bytes(), 0, kLineBytes);
  return terms;
}

}  // namespace keyfold::cpu
