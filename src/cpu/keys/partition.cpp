#include "cpu/keys/partition.h"

#include <cstring>
#include <numeric>

#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

constexpr int kRankBits = 16;  // An entry's rank in its bucket shares a word with the bucket.
constexpr int64_t kMostBytesFetched = 1024;
constexpr int64_t kBytesAhead = 4096;

/// Rows of kLeast to 2 * kLeast bytes move as two pieces that may overlap.
template <int64_t kLeast, bool kExact>
void place_short(const std::byte* rows, int64_t stride, int64_t given_bytes, const uint32_t* slots,
                 int64_t n, std::byte* items) {
  const int64_t bytes = kExact ? kLeast : given_bytes;
  const auto fetch_line = [=](int64_t i) {
    for (int64_t line = 0; line < (kExact ? 8 : 16) * kLeast; line += kLineBytes) {
      prefetch(rows + i * stride, kBytesAhead + line);
    }
  };
  for_each_by_lines(n, fetch_line, [=](int64_t i) {
    const std::byte* row = rows + i * stride;
    std::byte* item = items + slots[i] * bytes;
    memcpy(item, row, kLeast);
    if (!kExact) memcpy(item + bytes - kLeast, row + bytes - kLeast, kLeast);
  });
}

void place_any(const std::byte* rows, int64_t stride, int64_t bytes, const uint32_t* slots,
               int64_t n, std::byte* items) {
  for (int64_t i = 0; i < n; ++i) memcpy(items + slots[i] * bytes, rows + i * stride, bytes);
}

auto placer(int64_t bytes) {
  if (bytes == 1) return place_short<1, true>;
  if (bytes == 2) return place_short<2, true>;
  if (bytes == 4) return place_short<4, true>;
  if (bytes == 8) return place_short<8, true>;
  if (bytes == 16) return place_short<16, true>;
  if (bytes < 8 || bytes > 64) return place_any;
  if (bytes < 16) return place_short<8, false>;
  return bytes <= 32 ? place_short<16, false> : place_short<32, false>;
}

}  // namespace

void place_rows(const std::byte* rows, int64_t stride, int64_t bytes, const uint32_t* slots,
                int64_t n, std::byte* items) {
  placer(bytes)(rows, stride, bytes, slots, n, items);
}

Partition::Partition(const Ids& ids, int64_t item_bytes, int workers,
                     std::span<const uint32_t> hot_keys)
    : reader_(ids),
      length_(ids.values.size()),
      item_bytes_(item_bytes),
      workers_(workers),
      buckets_(workers, hot_keys, static_cast<uint32_t>(ids.rule.limit)),
      starts_stride_(round_up(buckets_.size(), 16)) {
  const int64_t entry_bytes = item_bytes + int64_t{sizeof(uint32_t)};
  chunk_size_ = std::min({ceil_div(tuning::kChunkBytes, entry_bytes), int64_t{1} << kRankBits,
                          std::max<int64_t>(ceil_div(length_, workers), 1)});
  const int64_t round_chunks =
      std::max<int64_t>(tuning::kRoundBytes / tuning::kChunkBytes, 2 * int64_t{workers});
  const int64_t chunks = std::max<int64_t>(ceil_div(length_, chunk_size_), 1);
  most_chunks_ = ceil_div(chunks, ceil_div(chunks, round_chunks));
  starts_ = Scratch<uint32_t>(most_chunks_ * starts_stride_);
  worker_words_ = ceil_div(chunk_size_ * (entry_bytes + 8), kLineBytes) * 16;
  staging_ = Scratch<uint32_t>(worker_words_ * workers);
  const int64_t entries = round_up(most_chunks_ * chunk_size_, 16);
  entries_ = allocate_memory(entries, entry_bytes);
  keys_ = static_cast<uint32_t*>(entries_.get());
  items_ = reinterpret_cast<std::byte*>(keys_ + entries);
}

bool Partition::next_round(const std::function<void(const Placement&)>& place) {
  round_begin_ += chunks_ * chunk_size_;
  chunks_ =
      std::min(ceil_div(std::max<int64_t>(length_ - round_begin_, 0), chunk_size_), most_chunks_);
  if (chunks_ == 0) return false;
  parallel_tasks(workers_, chunks_,
                 [&](int worker, int64_t chunk) { sort_chunk(worker, chunk, place); });
  return true;
}

int64_t Partition::size(int bucket) const {
  int64_t total = 0;
  for (int64_t chunk = 0; chunk < chunks_; ++chunk) total += piece(chunk, bucket).size;
  return total;
}

void Partition::fetch_after(int64_t chunk, int bucket) const {
  if (chunk + 2 >= chunks_) return;
  prefetch(starts(chunk) + bucket, 6 * starts_stride_ * int64_t{sizeof(uint32_t)});
  const Piece later = piece(chunk + 2, bucket);
  prefetch_lines(later.keys, 0,
                 std::min(later.size * int64_t{sizeof(uint32_t)}, kMostBytesFetched));
  prefetch_lines(later.items, 0, std::min(later.size * item_bytes_, kMostBytesFetched));
}

void Partition::sort_chunk(int worker, int64_t chunk,
                           const std::function<void(const Placement&)>& place) const {
  const int64_t begin = round_begin_ + chunk * chunk_size_;
  const int64_t size = std::min(chunk_size_, length_ - begin);
  uint32_t* const keys = &staging_[worker_words_ * worker];
  uint32_t* const slots = keys + chunk_size_;
  uint32_t* const sorted_keys = slots + chunk_size_;
  auto* const items = reinterpret_cast<std::byte*>(sorted_keys + chunk_size_);
  uint32_t* const first_slots = starts(chunk);

  std::fill_n(first_slots, buckets_.size(), 0);
  for (int64_t first = 0; first < size; first += kKeyTile) {
    const int64_t n = std::min(kKeyTile, size - first);
    reader_.read(begin + first, n, keys + first);
    buckets_.find(keys + first, n, slots + first);
    const auto fetch_line = [=, reader = reader_](int64_t i) {
      reader.fetch_ahead(begin + first + i);
    };
    for_each_by_lines(n, fetch_line, [=, tile = slots + first](int64_t i) {
      const uint32_t bucket = tile[i];
      tile[i] = bucket << kRankBits | first_slots[bucket]++;
    });
  }
  std::exclusive_scan(first_slots, first_slots + buckets_.size(), first_slots, uint32_t{0});
  for (int64_t first = 0; first < size; first += kKeyTile) {
    const int64_t n = std::min(kKeyTile, size - first);
#pragma GCC unroll 4
    for (int64_t i = first; i < first + n; ++i) {
      const uint32_t slot = first_slots[slots[i] >> kRankBits] + slots[i] % (1 << kRankBits);
      slots[i] = slot;
      sorted_keys[slot] = keys[i];
    }
    if (item_bytes_ > 0) place({begin + first, n, keys + first, slots + first, items});
  }
  // Other workers read these lines last. Taking them back in one stream is far cheaper than in
  // many.
  std::copy_n(sorted_keys, size, keys_ + chunk * chunk_size_);
  std::copy_n(items, size * item_bytes_, items_ + chunk * chunk_size_ * item_bytes_);
}

}  // namespace keyfold::cpu
