// The strategies that feed values, in input order, into a table with a cell for each key.
#pragma once

#include <span>

#include "cpu/fold/table.h"

namespace keyfold::cpu {

void fold_serially(const TableFold& job);

/// For ids in order and a new `out`: windows of `keys` keys are folded apart, each from its own
/// stretch of input. Returns false if an id is dropped or lies outside its window.
bool try_windows(const TableFold& job, std::span<const uint32_t> sorted_sample, int64_t keys);

/// Each worker takes a share of the input into a table of its own, and the tables are combined.
/// For kernels that do not count.
void fold_and_merge(const TableFold& job);

/// Each worker takes a share of the input, and defers what belongs to earlier workers' blocks.
/// Returns false, having done nothing, if more than about `most_deferred` values would.
bool try_shares(const TableFold& job, int64_t most_deferred);

/// Each worker reads all ids and takes one range of keys, cut where the sample is.
void fold_key_ranges(const TableFold& job, std::span<const uint32_t> sorted_sample);

/// The input is dealt out by key, as in partition.h. All workers share the blocks of `hot_keys`.
void fold_partitioned(const TableFold& job, std::span<const uint32_t> hot_keys);

}  // namespace keyfold::cpu
