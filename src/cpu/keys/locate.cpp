// Kernels that only read indices: their range, and their keys.
#include "core/arrays/layout.h"
#include "cpu/kernels.h"
#include "cpu/keys/reader.h"
#include "cpu/rows/convert.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

/// The largest key + 1. Without rejections, dropped ids count as `dropped` + 1.
template <class Key>
uint64_t key_bound(const Ids& ids, int64_t dropped) {
  const KeyReader<Key> reader(ids, static_cast<Key>(dropped));
  const int workers = workers_for(ids.values.size(), tuning::kIdsPerWorker);
  std::vector<Key> bounds(workers);
  parallel_ranges(workers, ids.values.size(), [&](int worker, int64_t begin, int64_t end) {
    Key bound = 0;
    for_each_key_tile(reader, begin, end, [&](int64_t, int64_t n, const Key* keys) {
      // Most tiles hold nothing larger, and this test vectorises where a maximum does not.
      Key signs = 0;
      for (int64_t i = 0; i < n; ++i) signs |= bound - (keys[i] + 1);
      const bool has_larger = signs >> (8 * sizeof(Key) - 1) != 0;
      for (int64_t i = 0; has_larger && i < n; ++i) bound = std::max(bound, keys[i] + 1);
      return true;
    });
    bounds[worker] = bound;
  });
  return *std::max_element(bounds.begin(), bounds.end());
}

/// Writes the part of each key that comes from its tuple's own coordinates.
void position_terms(const Tuples& tuples, int64_t first, int64_t n, int64_t* keys) {
  const Shape& scales = tuples.position_scales;
  if (std::all_of(scales.begin(), scales.end(), [](int64_t scale) { return scale == 0; })) {
    std::fill_n(keys, n, tuples.base);
    return;
  }
  const int last = scales.size() - 1;
  const Shape shape = tuples.indices.shape().slice(0, last + 1);
  Shape place = unravel(first, shape);
  for (int64_t done = 0; done < n;) {
    int64_t term = tuples.base;
    for (int axis = 0; axis <= last; ++axis) term += place[axis] * scales[axis];
    const int64_t run = std::min(n - done, shape[last] - place[last]);
    for (int64_t i = 0, step = scales[last]; i < run; ++i) keys[done + i] = term + i * step;
    done += run;
    place[last] = 0;
    for (int axis = last - 1; axis >= 0 && ++place[axis] == shape[axis]; --axis) place[axis] = 0;
  }
}

/// One vector of ids for each entry of the tuples.
std::vector<Ids> split_entries(const Tuples& tuples, int64_t count) {
  const Tensor& indices = tuples.indices;
  const Shape flat = {count, tuples.limits.size()};
  std::optional<Tensor> matrix = view_as(indices, flat);
  if (!matrix) {
    matrix = allocate(flat, indices.dtype());
    copy(indices, *view_as(*matrix, indices.shape()));
  }
  std::vector<Ids> entries;
  for (int entry = 0; entry < tuples.limits.size(); ++entry) {
    entries.push_back({matrix->view({count}, {matrix->strides()[0]}, entry * matrix->strides()[1]),
                       tuples.rule,
                       {tuples.label.argument, {count}}});
    entries.back().rule.limit = tuples.limits[entry];
  }
  return entries;
}

void add_entry(const Ids& entry, int64_t scale, int64_t first, int64_t n, int64_t* keys) {
  const KeyReader<uint64_t> reader(entry, kDropped);
  for_each_key_tile(reader, first, first + n, [&](int64_t, int64_t, const uint64_t* parts) {
    for (int64_t i = 0; i < n; ++i) {
      const auto part = static_cast<int64_t>(parts[i]);
      keys[i] = (keys[i] + part * scale) | (keys[i] | part) >> 63;  // kDropped is all ones.
    }
    return true;
  });
}

}  // namespace

int64_t largest_key(const Ids& ids) {
  return static_cast<int64_t>(key_bound<uint64_t>(ids, kDropped)) - 1;
}

bool may_be_out_of_range(const Ids& ids) {
  Ids lenient = ids;
  lenient.rule.drop_below = lenient.rule.drop_above = true;
  const int64_t limit = ids.rule.limit;
  const auto bound = limit < highest<int32_t>() ? key_bound<uint32_t> : key_bound<uint64_t>;
  return bound(lenient, limit) > static_cast<uint64_t>(limit);
}

Tensor locate(const Tuples& tuples) {
  const int64_t count = element_count(tuples.indices.shape().slice(0, tuples.indices.rank() - 1));
  Tensor keys = allocate({count}, DType::Int64);
  if (count == 0) return keys;
  const std::vector<Ids> entries = split_entries(tuples, count);
  try {
    parallel_ranges(workers_for(count, tuning::kIdsPerWorker), count,
                    [&](int, int64_t begin, int64_t end) {
                      for (int64_t first = begin; first < end; first += kKeyTile) {
                        const int64_t n = std::min(kKeyTile, end - first);
                        int64_t* tile = keys.data_as<int64_t>() + first;
                        position_terms(tuples, first, n, tile);
                        for (int entry = 0; entry < tuples.scales.size(); ++entry) {
                          add_entry(entries[entry], tuples.scales[entry], first, n, tile);
                        }
                      }
                    });
  } catch (const IndexError&) {
    // That error knew of one entry only; an earlier tuple may be wrong in another.
    reject_first(entries, tuples.label);
  }
  return keys;
}

void drop_with_rows(const Tensor& keys, const Ids& rows) {
  const int64_t stride = rows.values.strides()[0];
  const int workers = workers_for(keys.size(), tuning::kIdsPerWorker);
  parallel_ranges(workers, keys.size(), [&](int, int64_t begin, int64_t end) {
    visit_integer(rows.values.dtype(), [&]<class Id>() {
      for (int64_t i = begin; i < end; ++i) {
        int64_t& key = keys.data_as<int64_t>()[i];
        if (key == kDropped) continue;
        const std::byte* row = rows.values.data<std::byte>() + i * stride;
        const int64_t verdict = rows.rule.key(*reinterpret_cast<const Id*>(row));
        if (verdict == kRejected) reject_id(rows.label, rows.rule, i, rows.values.dtype(), row);
        if (verdict == kDropped) key = kDropped;
      }
    });
  });
}

}  // namespace keyfold::cpu
