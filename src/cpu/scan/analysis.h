// What the structure of a fused body allows: when each node can run, and along which axes the work
// falls apart.
#pragma once

#include <vector>

#include "core/scan/scan.h"

namespace keyfold::cpu::interpreter {

/// Steps run in blocks. Only what carries a state forward has to go one step at a time.
enum class Phase : uint8_t {
  Setup,   ///< The same at every step: once.
  Before,  ///< Depends on inputs but on no state: for a whole block at once.
  Loop,    ///< Depends on a state, and leads to a new one: step by step.
  After,   ///< Depends on a state, but is only emitted: for a whole block at once.
};

inline constexpr int kNoChannel = -1;

struct NodeFacts {
  Phase phase = Phase::Setup;
  int uses = 0;
  bool outlives_step = false;  ///< Whether something reads it after the block's loop.
  std::vector<int> channels;   ///< Of each axis.

  bool has(int channel) const {
    return std::find(channels.begin(), channels.end(), channel) != channels.end();
  }
};

/// A channel is a set of axes, at most one in each node, along which no position affects another.
struct Analysis {
  std::vector<NodeFacts> nodes;
  std::vector<int64_t> channel_lengths;
};

Analysis analyse(const Scan& scan);

inline bool is_computed(const StepNode& node) { return node.role == Role::Computed; }
inline bool is_view(const StepNode& node) { return is_computed(node) && is_view(node.op); }
inline bool is_fold(const StepNode& node) {
  return is_computed(node) && (is_reduction(node.op) || node.op == Op::MatMul);
}

}  // namespace keyfold::cpu::interpreter
