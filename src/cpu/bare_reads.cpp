#include "cpu/bare_reads.h"

#include "cpu/runtime/parallel.h"
#include "cpu/runtime/prefetch.h"
#include "cpu/tuning.h"

namespace keyfold::cpu {
namespace {

// One stream alone keeps too few reads in flight.
constexpr int64_t kStreams = 4;
constexpr int64_t kLinesAhead = 128;

}  // namespace

uint64_t bare_read(std::span<const Tensor> arrays) {
  int64_t bytes = 0;
  for (const Tensor& array : arrays) bytes += array.size();
  const int workers = workers_for(bytes, tuning::kRowBytesPerWorker);
  std::atomic<uint64_t> total = 0;
  parallel(workers, [&](int worker) {
    uint64_t sum = 0;
    for (const Tensor& array : arrays) {
      const int64_t length = array.size() / kLineBytes / workers / kStreams * kLineBytes;
      const uint8_t* first = array.data_as<uint8_t>() + worker * kStreams * length;
      for (int64_t at = 0; at < length; at += kLineBytes) {
        for (int64_t stream = 0; stream < kStreams; ++stream) sum += first[stream * length + at];
      }
    }
    total += sum;
  });
  return total;
}

uint64_t bare_gather(const Tensor& matrix, const Tensor& rows) {
  const int64_t width = matrix.shape()[1];
  const int64_t ahead = ceil_div(kLinesAhead, ceil_div(width, kLineBytes));
  const int workers = workers_for(rows.size() * width, tuning::kRowBytesPerWorker);
  std::atomic<uint64_t> total = 0;
  parallel_ranges(workers, rows.size(), [&](int, int64_t begin, int64_t end) {
    const uint8_t* data = matrix.data_as<uint8_t>();
    const uint32_t* numbers = rows.data_as<uint32_t>();
    uint64_t sum = 0;
    if (width < kLineBytes) {
#pragma GCC unroll 8
      for (int64_t i = begin; i < end; ++i) {
        prefetch(numbers + i, kLinesAhead * kLineBytes / 4);
        sum += data[numbers[i] * width];
      }
    } else {
      for (int64_t i = begin; i < end; ++i) {
        prefetch(numbers + i, kLinesAhead * kLineBytes / 4);
        const int64_t next = numbers[std::min(i + ahead, end - 1)] * width;
        for (int64_t at = 0; at < width; at += kLineBytes) prefetch(data, next + at);
        sum += data[numbers[i] * width];
      }
    }
    total += sum;
  });
  return total;
}

}  // namespace keyfold::cpu
