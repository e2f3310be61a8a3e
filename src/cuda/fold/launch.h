// Picking a fold's kernel. The sets are built apart, so that they compile side by side.
#pragma once

#include "cuda/fold/kernel.h"

namespace keyfold::cuda {

/// The kernel that suits any fold, one column to a thread.
void launch_general_fold(const Queue& queue, const Fold& fold, const FoldLevel& level);

/// Level 0 of a fold with gaps, pairs or marks.
void launch_marked_fold(const Queue& queue, const Fold& fold, const FoldLevel& level);

/// Level 0 of the common float folds, 16 bytes to a thread where rows allow. Returns false, and
/// launches nothing, for any other fold.
bool launch_float_fold(const Queue& queue, const Fold& fold, const FoldLevel& level);

template <class R, class In, int kWidth, class Reader = void>
void launch_fold(const Queue& queue, const FoldLevel& level) {
  using Kernel = FoldKernel<R, In, kWidth, Reader>;
  // Spans differ in length, so the hardware's scheduler balances them better than a loop would.
  const int64_t tasks = level.outer * level.spans() * (level.inner / kWidth);
  launch(queue, Kernel{level}, ceil_div(tasks, Kernel::kThreads));
}

}  // namespace keyfold::cuda
