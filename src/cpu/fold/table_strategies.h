// The ways to share a fold by table among workers. stream.cpp chooses; all give the same bits.
#pragma once

#include <span>

#include "core/backend.h"
#include "cpu/fold/table_cells.h"

namespace keyfold::cpu {

struct Stream {
  const Fold& fold;
  const Ids& ids;
  const CellKernel& kernel;
  int workers;
};

void stream_alone(const Stream& stream);

/// For ids in order and a new `out`: windows of `keys` keys are folded apart, each from its own
/// stretch of input. Returns false if an id is dropped or lies outside its window.
bool try_stream_windows(const Stream& stream, std::span<const uint32_t> sorted_sample,
                        int64_t keys);

/// Each worker takes a share of the input into a table of its own, and the tables are combined.
/// For kernels that do not count.
void stream_and_merge(const Stream& stream);

/// Each worker takes a share of the input, and defers what belongs to earlier workers' blocks.
/// Returns false, having done nothing, if more than about `most_deferred` values would.
bool try_stream_shares(const Stream& stream, int64_t most_deferred);

/// Each worker reads all ids and takes one range of keys, cut where the sample is.
void stream_key_ranges(const Stream& stream, std::span<const uint32_t> sorted_sample);

}  // namespace keyfold::cpu
