#include "cpu/scan/tiling.h"

#include <cstdlib>
#include <numeric>

#include "core/arrays/layout.h"
#include "cpu/runtime/parallel.h"
#include "cpu/tuning.h"

namespace keyfold::cpu::interpreter {
namespace {

// Sizes are in elements of the largest value, of which a few should fit the first-level cache.
constexpr int64_t kTileElements = 2048;
constexpr int64_t kBlockElements = 2048;
// A matrix product reads its matrix once a block, so it wants more rows in one.
constexpr int64_t kMatrixFactor = 8;
// Where steps lie side by side in memory, a block should use whole cache lines of them.
constexpr int64_t kAdjacentSteps = 32;
// The innermost channel is cut in multiples of this, which fill cache lines and fold kernels.
constexpr int64_t kLineElements = 32;
constexpr int64_t kShortRow = 16;

// Work is counted in elements; an instruction costs about this many whatever its length.
constexpr double kInstructionWork = 32;
constexpr double kRoundWork = 1 << 28;
constexpr int64_t kMinRoundSteps = 4;

/// The last axis that is longer than 1, or -1.
int inner_axis(const Shape& shape) {
  int axis = shape.size() - 1;
  while (axis >= 0 && shape[axis] == 1) --axis;
  return axis;
}

bool has_adjacent_steps(const Tensor& sequence) {
  const int axis = inner_axis(sequence.shape());
  return axis > 0 && sequence.strides()[0] != 0 &&
         std::abs(sequence.strides()[0]) < std::abs(sequence.strides()[axis]);
}

class Chooser {
 public:
  Chooser(const Scan& scan, const Analysis& analysis)
      : scan_(scan), facts_(analysis.nodes), lengths_(analysis.channel_lengths) {}

  Tiling choose() && {
    tiling_.tile = lengths_;
    const double work = work_per_step([](int) { return true; });
    const double total = std::min(work * static_cast<double>(scan_.steps), 0x1p62);
    tiling_.workers = workers_for(static_cast<int64_t>(total), tuning::kScanElementsPerWorker);
    const bool has_matmul = std::any_of(scan_.nodes.begin(), scan_.nodes.end(),
                                        [](const StepNode& node) { return node.op == Op::MatMul; });
    if (!has_matmul) choose_vector_channel();
    const int64_t factor = has_matmul ? kMatrixFactor : 1;
    const std::vector<int> channels = channels_to_cut();
    cut_for_cache(channels, kTileElements * factor / (steps_are_adjacent() ? kAdjacentSteps : 1));
    if (!scan_.states.empty()) cut_for_threads(channels);
    tiling_.tiles = tile_count();
    const int64_t largest = largest_value([&](int id) { return facts_[id].phase != Phase::Setup; });
    tiling_.block_steps = std::clamp<int64_t>(kBlockElements * factor / largest, 1, scan_.steps);
    const auto round = static_cast<int64_t>(kRoundWork / std::max(work, 1.0));
    tiling_.round_steps = round_up(std::max(round, kMinRoundSteps), tiling_.block_steps);
    return std::move(tiling_);
  }

 private:
  int node_count() const { return static_cast<int>(facts_.size()); }

  int64_t size_in_tile(int id) const {
    return element_count(shape_in_tile(scan_.nodes[id].shape, facts_[id], tiling_.tile));
  }

  int64_t tile_count() const {
    int64_t count = 1;
    for (size_t c = 0; c < lengths_.size(); ++c) count *= ceil_div(lengths_[c], tiling_.tile[c]);
    return count;
  }

  /// The share of a node's elements that falls on one step.
  double per_step(int id, int64_t elements) const {
    const int64_t shared_by = facts_[id].phase == Phase::Setup ? scan_.steps : 1;
    return static_cast<double>(elements) / static_cast<double>(shared_by);
  }

  template <class Filter>
  double work_per_step(Filter counts) const {
    double work = 0;
    for (int id = 0; id < node_count(); ++id) {
      const StepNode& node = scan_.nodes[id];
      if (is_view(node) || !counts(id)) continue;
      work += per_step(id, size_in_tile(is_fold(node) ? node.operands[0] : id));
      if (facts_[id].phase == Phase::Loop) work += kInstructionWork;
    }
    for (const StepResult& output : scan_.outputs) {
      if (counts(output.node)) work += static_cast<double>(size_in_tile(output.node));
    }
    return work;
  }

  template <class Filter>
  int64_t largest_value(Filter counts) const {
    int64_t largest = 1;
    for (int id = 0; id < node_count(); ++id) {
      if (!is_view(scan_.nodes[id]) && counts(id)) largest = std::max(largest, size_in_tile(id));
    }
    return largest;
  }

  bool steps_are_adjacent() const {
    return std::any_of(scan_.inputs.begin(), scan_.inputs.end(), has_adjacent_steps) ||
           std::any_of(scan_.outputs.begin(), scan_.outputs.end(),
                       [](const StepResult& output) { return has_adjacent_steps(output.to); });
  }

  /// Whether row-major order gives this node short rows, or a fold along them.
  bool vectorises_badly(const StepNode& node) const {
    if (is_fold(node)) return node.attributes[0] == inner_axis(scan_.nodes[node.operands[0]].shape);
    const int axis = inner_axis(node.shape);
    const auto is_spread = [&](int id) {
      const StepNode& operand = scan_.nodes[id];
      return operand.op == Op::Broadcast &&
             element_count(scan_.nodes[operand.operands[0]].shape) > 1;
    };
    return is_elementwise(node.op) && axis >= 0 && node.shape[axis] < kShortRow &&
           std::any_of(node.operands.begin(), node.operands.end(), is_spread);
  }

  /// Elements that would vectorise with `channel` innermost, less the cost of transposing others.
  double gain_from_innermost(int channel) const {
    const auto moves = [&](int id) {
      return facts_[id].has(channel) &&
             facts_[id].channels[inner_axis(scan_.nodes[id].shape)] != channel;
    };
    double gain = 0;
    for (int id = 0; id < node_count(); ++id) {
      const StepNode& node = scan_.nodes[id];
      const int terms = is_fold(node) ? node.operands[0] : id;
      if (!moves(terms)) continue;
      if (vectorises_badly(node)) gain += per_step(id, size_in_tile(terms));
      if (!is_computed(node) && node.role != Role::State)
        gain -= 2 * per_step(id, size_in_tile(id));
    }
    for (const StepResult& output : scan_.outputs) {
      if (moves(output.node)) gain -= 2 * static_cast<double>(size_in_tile(output.node));
    }
    return gain;
  }

  void choose_vector_channel() {
    double best = 0;
    for (const int channel : channels_to_cut()) {
      const double filled = std::min(1.0, static_cast<double>(lengths_[channel]) / kLineElements);
      const double gain = lengths_[channel] < kShortRow / 2 ? 0 : gain_from_innermost(channel);
      if (gain > 0 && gain * filled >= best) {
        best = gain * filled;
        tiling_.vector_channel = channel;
      }
    }
  }

  /// Those of the largest value that changes from step to step, from the outermost in.
  std::vector<int> channels_to_cut() const {
    std::pair<int64_t, int> largest = {0, 0};
    for (int id = 0; id < node_count(); ++id) {
      if (facts_[id].phase == Phase::Setup) continue;
      largest = std::max(largest, {element_count(scan_.nodes[id].shape), id});
    }
    if (largest.first == 0) return {};
    std::vector<int> channels = facts_[largest.second].channels;
    std::erase(channels, kNoChannel);
    std::stable_partition(channels.begin(), channels.end(),
                          [&](int channel) { return channel != tiling_.vector_channel; });
    return channels;
  }

  bool is_innermost(int channel) const {
    if (tiling_.vector_channel != kNoChannel) return channel == tiling_.vector_channel;
    const int64_t largest = largest_with(channel);
    for (int id = 0; id < node_count(); ++id) {
      const int axis = inner_axis(scan_.nodes[id].shape);
      if (axis >= 0 && facts_[id].channels[axis] == channel && !is_view(scan_.nodes[id]) &&
          size_in_tile(id) >= largest) {
        return true;
      }
    }
    return false;
  }

  int64_t largest_with(int channel) const {
    return largest_value([&](int id) { return facts_[id].has(channel); });
  }

  /// Cuts a channel into about that many even parts. Every tile repeats the nodes that lack the
  /// channel, so there are no more parts than keeps those below half of the work.
  void cut(int channel, int64_t parts) {
    const int64_t length = lengths_[channel];
    tiling_.tile[channel] = length;
    const double own = work_per_step([&](int id) { return facts_[id].has(channel); });
    const double shared = work_per_step([&](int id) { return !facts_[id].has(channel); });
    const auto worthwhile = static_cast<int64_t>(std::min(own / (shared + 1), 0x1p62));
    const int64_t part = ceil_div(length, std::clamp<int64_t>(worthwhile, 1, parts));
    tiling_.tile[channel] =
        std::min(length, round_up(part, is_innermost(channel) ? kLineElements : 1));
  }

  void cut_for_cache(const std::vector<int>& channels, int64_t budget) {
    for (const int channel : channels) {
      const int64_t parts = ceil_div(largest_with(channel), budget);
      if (parts > 1) cut(channel, parts);
    }
  }

  /// Steps that carry a state cannot run side by side, so each worker needs tiles of its own.
  void cut_for_threads(const std::vector<int>& channels) {
    for (const int channel : channels) {
      const int64_t tiles = tile_count();
      if (tiles % tiling_.workers == 0 || tiles >= 8 * tiling_.workers) return;
      const int64_t parts = ceil_div(lengths_[channel], tiling_.tile[channel]);
      const int64_t others = tiles / parts;
      cut(channel, round_up(parts, tiling_.workers / std::gcd(others, tiling_.workers)));
    }
  }

  const Scan& scan_;
  const std::vector<NodeFacts>& facts_;
  const PerChannel& lengths_;
  Tiling tiling_;
};

}  // namespace

Tiling choose_tiling(const Scan& scan, const Analysis& analysis) {
  return Chooser(scan, analysis).choose();
}

Shape shape_in_tile(const Shape& shape, const NodeFacts& node, const PerChannel& tile) {
  Shape result = shape;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (node.channels[axis] != kNoChannel) result[axis] = tile[node.channels[axis]];
  }
  return result;
}

bool is_cut_fully(const NodeFacts& node, const Analysis& analysis, const Tiling& tiling) {
  int64_t tiles = 1;
  for (const int channel : node.channels) {
    if (channel == kNoChannel) continue;
    tiles *= ceil_div(analysis.channel_lengths[channel], tiling.tile[channel]);
  }
  return tiles == tiling.tiles;
}

}  // namespace keyfold::cpu::interpreter
