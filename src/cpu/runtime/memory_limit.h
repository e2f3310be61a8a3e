#pragma once

#include <cstddef>
#include <filesystem>

namespace keyfold::cpu {

/// The bytes of memory and swap that this process may use. Linux grants more than that and kills
/// the process later, so allocations are checked against it.
size_t memory_limit();

/// What the process's control group and those above it leave of a machine's memory and swap.
/// `root` holds /proc and the groups' mounts.
size_t limit_in_groups(size_t ram, size_t swap, const std::filesystem::path& root);

}  // namespace keyfold::cpu
