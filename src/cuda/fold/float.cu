#include "cuda/fold/launch.h"
#include "cuda/rows/words.h"

namespace keyfold::cuda {
namespace {

bool packs_like_values(const Tensor& tensor, const Fold& fold) {
  return !tensor.has_storage() ||
         (tensor.dtype() == fold.values.dtype() && row_word(tensor) == kWidestWord);
}

template <class In, class Value>
bool launch_for_input(const Queue& queue, const Fold& fold, FoldLevel level) {
  constexpr int kWidth = kWidestWord / sizeof(In);
  const bool packs = row_word(fold.values) == kWidestWord && level.source.depth % kWidth == 0 &&
                     fold.term == Term::Value && fold.finish == Finish::None;
  level.result.packed = packs_like_values(fold.out, fold) && packs_like_values(fold.start, fold);
  const auto run = [&]<Combine kCombine, int kColumns>() {
    launch_fold<Reduction<kCombine, Value>, In, kColumns>(queue, level);
    return true;
  };
  if (packs && fold.combine == Combine::Sum) return run.template operator()<Combine::Sum, kWidth>();
  if constexpr (std::is_same_v<Value, float>) {
    if (packs && fold.combine == Combine::Min)
      return run.template operator()<Combine::Min, kWidth>();
    if (packs && fold.combine == Combine::Max)
      return run.template operator()<Combine::Max, kWidth>();
  }
  if constexpr (kIsHalf<In>) {
    if (fold.combine == Combine::Sum) return run.template operator()<Combine::Sum, 1>();
  }
  return false;
}

}  // namespace

bool launch_float_fold(const Queue& queue, const Fold& fold, const FoldLevel& level) {
  const DType input = fold.values.dtype();
  if (fold.accumulator != (input == DType::Float64 ? input : DType::Float32)) return false;
  switch (input) {
    case DType::Float16: return launch_for_input<Float16, float>(queue, fold, level);
    case DType::BFloat16: return launch_for_input<BFloat16, float>(queue, fold, level);
    case DType::Float32: return launch_for_input<float, float>(queue, fold, level);
    case DType::Float64: return launch_for_input<double, double>(queue, fold, level);
    default: return false;
  }
}

}  // namespace keyfold::cuda
