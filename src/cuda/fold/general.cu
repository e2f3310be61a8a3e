#include "cuda/fold/launch.h"

namespace keyfold::cuda {

void launch_general_fold(const Queue& queue, const Fold& fold, const FoldLevel& level) {
  visit_reduction(fold.combine, fold.accumulator,
                  [&]<class R>() { launch_fold<R, typename R::Value, 1>(queue, level); });
}

}  // namespace keyfold::cuda
