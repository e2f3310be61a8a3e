// Copies between any two layouts and types, and fills.
#include "core/arrays/layout.h"
#include "cuda/kernels.h"
#include "cuda/rows/access.h"
#include "cuda/rows/walk.h"
#include "cuda/rows/words.h"
#include "cuda/runtime/launch.h"
#include "cuda/runtime/speculation.h"

namespace keyfold::cuda {
namespace {

template <class Word>
struct MoveWord {
  const std::byte* from;
  std::byte* to;
  Walk walk;

  __device__ void operator()(int64_t index) const {
    const Walk::Offsets offsets = walk[index];
    *reinterpret_cast<Word*>(to + offsets.second) =
        *reinterpret_cast<const Word*>(from + offsets.first);
  }
};

/// `Wide` holds every value of the source's type, so passing through it changes no result.
template <class Wide>
struct ConvertElement {
  Cube from;
  Cube to;
  Walk walk;

  __device__ void operator()(int64_t index) const {
    const Walk::Offsets offsets = walk[index];
    store_as(to.data + offsets.second, to.dtype,
             load_as<Wide>(from.data + offsets.first, from.dtype));
  }
};

template <class Word>
struct FillWord {
  Word* to;
  Word word;

  __device__ void operator()(int64_t index) const { to[index] = word; }
};

void move_bytes(const Queue& queue, const Tensor& from, const Tensor& to) {
  int axes = to.rank();
  int64_t run = itemsize(to.dtype());
  for (; axes > 0; --axes) {
    const int64_t length = to.shape()[axes - 1];
    if (length > 1 && (from.strides()[axes - 1] != run || to.strides()[axes - 1] != run)) break;
    run *= length;
  }
  if (axes == 0) return queue.copy_bytes(from.data(), to.data(), run);
  const int64_t word = common_word({run, run_alignment(from, axes), run_alignment(to, axes)});
  Walk walk(to.shape().slice(0, axes), from.strides(), to.strides());
  walk.append(run / word, {word, word});
  visit_word(word, [&]<class Word>() {
    for_each(queue, to.size() * itemsize(to.dtype()) / word,
             MoveWord<Word>{from.data<std::byte>(), to.data<std::byte>(), walk});
  });
}

Cube start_of(const Tensor& tensor) { return Cube(tensor.view({}, {})); }

void convert_aligned(const Queue& queue, const Tensor& from, const Tensor& to) {
  const Walk walk(to.shape(), from.strides(), to.strides());
  const auto run = [&]<class Wide>() {
    for_each(queue, to.size(), ConvertElement<Wide>{start_of(from), start_of(to), walk});
  };
  if (from.dtype() == DType::UInt64) return run.operator()<uint64_t>();
  if (kind_of(from.dtype()) <= Kind::Integer) return run.operator()<int64_t>();
  if (itemsize(from.dtype()) <= 4) return run.operator()<float>();
  run.operator()<Complex<double>>();
}

}  // namespace

void copy(const Queue& queue, const Tensor& from, const Tensor& to) {
  if (to.size() == 0 || same_view(from, to)) return;
  queue.use(from);
  Speculation::before_writing(queue, to);
  if (from.dtype() == to.dtype()) return move_bytes(queue, from, to);
  const Tensor source = is_aligned(from) ? from : queue.temporary(from.shape(), from.dtype());
  const Tensor target = is_aligned(to) ? to : queue.temporary(to.shape(), to.dtype());
  if (!is_aligned(from)) move_bytes(queue, from, source);
  convert_aligned(queue, source, target);
  if (!is_aligned(to)) move_bytes(queue, target, to);
}

void fill(const Queue& queue, const Tensor& to, const Element& value) {
  Speculation::before_writing(queue, to);
  const int64_t width = itemsize(to.dtype());
  if (value.is_zero()) return queue.set_bytes(to.data(), 0, to.size() * width);
  const Element repeated = repeat_element(value, to.dtype());
  visit_word(common_word({address_of(to.data()), to.size() * width}), [&]<class Word>() {
    for_each(queue, to.size() * width / sizeof(Word),
             FillWord<Word>{to.data_as<Word>(), repeated.as<Word>()});
  });
}

}  // namespace keyfold::cuda
