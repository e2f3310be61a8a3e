// A dot product for each team of lanes. The promised lanes are a warp's.
#include "core/reductions/dot.h"

#include <bit>

#include "cuda/kernels.h"
#include "cuda/keys/reader.h"

namespace keyfold::cuda {
namespace {

static_assert(kDotLanes == kWarpLanes);

template <class T>
struct DotKernel {
  static constexpr int kThreads = 256;
  KeyReader a_keys;
  KeyReader b_keys;
  Cube a;
  Cube b;
  int64_t heads;
  int64_t depth;
  int64_t products;  ///< In each dot product.
  /// Fewer than 32 if the other lanes would hold +0, which changes no sum that started from +0.
  int team;
  int64_t size;
  T* out;

  __device__ void operator()() const {
    const int lane = warp_lane() % team;
    // Whole warps loop together, as their shuffles require.
    for (int64_t thread = grid_thread(); (thread - warp_lane()) / team < size;
         thread += grid_threads()) {
      const int64_t index = thread / team;
      T sum = index < size ? lane_sum(index / heads, index % heads, lane) : T{};
      for (int distance = team / 2; distance > 0; distance /= 2) {
        sum = add(sum, shuffle(sum, warp_lane() ^ distance));
      }
      if (lane == 0 && index < size) out[index] = sum;
    }
  }

  __device__ T lane_sum(int64_t position, int64_t head, int lane) const {
    const int64_t a_row = a_keys[position];
    const int64_t b_row = b_keys[position];
    T sum = {};
    if (a_row == kDropped || b_row == kDropped) return sum;
    for (int64_t e = lane; e < products; e += kDotLanes) {
      const int64_t o = e < depth ? 0 : e / depth;
      const int64_t j = head * depth + e - o * depth;
      sum = add(sum, multiply(a.load<T>(o, a_row, j), b.load<T>(o, b_row, j)));
    }
    return sum;
  }
};

template <class T>
void launch_dot(const Queue& queue, const Dot& dot) {
  const int64_t size = dot.out.size();
  const int64_t heads = dot.out.shape()[1];
  const int64_t depth = dot.a.shape()[2] / heads;
  const int64_t products = dot.a.shape()[0] * depth;
  const auto team = static_cast<int>(std::bit_ceil(std::min<uint64_t>(products, kDotLanes)));
  launch(queue,
         DotKernel<T>{KeyReader(dot.a_ids), KeyReader(dot.b_ids), Cube(dot.a), Cube(dot.b), heads,
                      depth, products, team, size, dot.out.data_as<T>()},
         blocks_for(queue, size * team, DotKernel<T>::kThreads));
}

}  // namespace

void dot(const Queue& queue, const Dot& dot) {
  if (dot.out.size() == 0) return;
  queue.use(dot.b_ids.values);  // It may be a Plan's rows.
  if (dot.accumulator == DType::Complex64) return launch_dot<Complex<float>>(queue, dot);
  if (dot.accumulator == DType::Complex128) return launch_dot<Complex<double>>(queue, dot);
  if (dot.accumulator == DType::Int32) return launch_dot<int32_t>(queue, dot);
  if (dot.accumulator == DType::Int64) return launch_dot<int64_t>(queue, dot);
  visit_real(dot.accumulator, [&]<class T>() { launch_dot<T>(queue, dot); });
}

}  // namespace keyfold::cuda
