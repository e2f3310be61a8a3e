#include "cuda/kernels.h"
#include "cuda/keys/reader.h"

namespace keyfold::cuda {
namespace {

template <class T>
struct Normalise {
  KeyReader keys;
  Cube x;
  Cube largest;
  Cube total;
  Cube out;
  int64_t length;
  int64_t inner;

  __device__ void operator()(int64_t index) const {
    const auto [o, i, j] = Place(index, length, inner);
    const int64_t key = keys[i];
    const T share = key == kDropped
                        ? T{0}
                        : ShiftedExp::of(x.load<T>(o, i, j), largest.load<T>(o, key, j)) /
                              total.load<T>(o, key, j);
    out.store(o, i, j, share);
  }
};

}  // namespace

void softmax(const Queue& queue, const Softmax& softmax, const Ids& ids) {
  const Shape& shape = softmax.out.shape();
  visit_real(softmax.total.dtype(), [&]<class T>() {
    for_each(queue, softmax.out.size(),
             Normalise<T>{KeyReader(ids), Cube(softmax.x), Cube(softmax.largest),
                          Cube(softmax.total), Cube(softmax.out), shape[1], shape[2]});
  });
}

}  // namespace keyfold::cuda
