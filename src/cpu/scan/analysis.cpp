#include "cpu/scan/analysis.h"

#include <numeric>

#include "core/arrays/layout.h"

namespace keyfold::cpu::interpreter {
namespace {

void find_phases(const Scan& scan, std::vector<NodeFacts>& facts) {
  std::vector<bool> feeds_state(facts.size());
  for (const StepResult& state : scan.new_states) {
    feeds_state[state.node] = true;
    ++facts[state.node].uses;
  }
  mark_ancestors(scan.nodes, feeds_state);
  for (size_t id = 0; id < facts.size(); ++id) {
    const StepNode& node = scan.nodes[id];
    Phase& phase = facts[id].phase;
    for (const int operand : node.operands) {
      phase = std::max(phase, facts[operand].phase);
      ++facts[operand].uses;
    }
    if (phase == Phase::Loop && !feeds_state[id]) phase = Phase::After;
    if (node.role == Role::Input) phase = Phase::Before;
    if (node.role == Role::State) phase = Phase::Loop;
  }
  for (const StepResult& output : scan.outputs) {
    facts[output.node].outlives_step = true;
    ++facts[output.node].uses;
  }
  for (size_t id = facts.size(); id-- > 0;) {
    if (facts[id].phase == Phase::After || (is_view(scan.nodes[id]) && facts[id].outlives_step)) {
      for (const int operand : scan.nodes[id].operands) facts[operand].outlives_step = true;
    }
  }
}

/// Disjoint sets of all nodes' axes. One set gathers those that cannot be cut.
class AxisSets {
 public:
  explicit AxisSets(const std::vector<StepNode>& nodes) {
    int count = kUncut + 1;
    first_.reserve(nodes.size());
    for (const StepNode& node : nodes) {
      first_.push_back(count);
      count += node.shape.size();
    }
    parent_.resize(count);
    std::iota(parent_.begin(), parent_.end(), 0);
  }

  int size() const { return static_cast<int>(parent_.size()); }
  int find(int node, int64_t axis) { return root(first_[node] + static_cast<int>(axis)); }
  bool can_cut(int node, int axis) { return find(node, axis) != kUncut; }
  void keep_whole(int node, int64_t axis) { parent_[find(node, axis)] = kUncut; }

  void join(int a, int64_t a_axis, int b, int64_t b_axis) {
    const int a_root = find(a, a_axis);
    const int b_root = find(b, b_axis);
    parent_[std::max(a_root, b_root)] = std::min(a_root, b_root);
  }

 private:
  static constexpr int kUncut = 0;

  int root(int member) {
    while (parent_[member] != member) member = parent_[member] = parent_[parent_[member]];
    return member;
  }

  std::vector<int> first_;
  std::vector<int> parent_;
};

/// The axis of a reshape's result that is the operand's `axis` unchanged, or -1.
int64_t reshaped_axis(const Shape& from, int axis, const Shape& to) {
  if (element_count(from) == 0) return -1;
  const int64_t wanted = element_count(from.slice(0, axis));
  int64_t seen = 1;
  for (int candidate = 0; candidate < to.size(); seen *= to[candidate++]) {
    if (seen == wanted && to[candidate] == from[axis]) return candidate;
  }
  return -1;
}

/// The axis of `node` that follows an operand's `axis` position by position, or -1.
int64_t following_axis(const StepNode& node, const Shape& operand, int axis) {
  const std::vector<int64_t>& attributes = node.attributes;
  if (is_fold(node)) return axis == attributes[0] ? -1 : axis - (axis > attributes[0] ? 1 : 0);
  switch (node.op) {
    case Op::Reshape: return reshaped_axis(operand, axis, node.shape);
    case Op::Transpose:
      return std::find(attributes.begin(), attributes.end(), axis) - attributes.begin();
    case Op::Slice:
    case Op::Concatenate: return axis == attributes[0] ? -1 : axis;
    default: return axis + node.shape.size() - operand.size();
  }
}

void link_to_operands(const std::vector<StepNode>& nodes, int id, AxisSets& sets) {
  const StepNode& node = nodes[id];
  uint64_t linked = 0;
  for (const int operand : node.operands) {
    const Shape& shape = nodes[operand].shape;
    for (int axis = 0; axis < shape.size(); ++axis) {
      const int64_t follower = shape[axis] > 1 ? following_axis(node, shape, axis) : -1;
      if (follower < 0) {
        sets.keep_whole(operand, axis);
      } else {
        sets.join(operand, axis, id, follower);
        linked |= uint64_t{1} << follower;
      }
    }
  }
  const bool new_axes_are_free = !is_computed(node) || node.op == Op::Broadcast;
  for (int axis = 0; axis < node.shape.size(); ++axis) {
    const bool independent = new_axes_are_free || (linked >> axis & 1) != 0;
    if (!independent || node.shape[axis] <= 1) sets.keep_whole(id, axis);
  }
}

AxisSets link_axes(const Scan& scan) {
  AxisSets sets(scan.nodes);
  for (int id = 0; id < std::ssize(scan.nodes); ++id) {
    link_to_operands(scan.nodes, id, sets);
    const StepNode& node = scan.nodes[id];
    for (int axis = 0; node.role == Role::State && axis < node.shape.size(); ++axis) {
      sets.join(id, axis, scan.new_states[node.index].node, axis);
    }
  }
  // As in an outer product, two axes of one node may be the same axis.
  for (int id = 0; id < std::ssize(scan.nodes); ++id) {
    for (int axis = 0; axis < scan.nodes[id].shape.size(); ++axis) {
      for (int other = 0; other < axis; ++other) {
        if (sets.find(id, axis) == sets.find(id, other)) sets.keep_whole(id, axis);
      }
    }
  }
  return sets;
}

}  // namespace

Analysis analyse(const Scan& scan) {
  Analysis analysis = {std::vector<NodeFacts>(scan.nodes.size())};
  find_phases(scan, analysis.nodes);
  AxisSets sets = link_axes(scan);
  std::vector<int> channel_of(sets.size(), kNoChannel);
  for (int id = 0; id < std::ssize(scan.nodes); ++id) {
    const Shape& shape = scan.nodes[id].shape;
    for (int axis = 0; axis < shape.size(); ++axis) {
      int& channel = channel_of[sets.find(id, axis)];
      if (channel == kNoChannel && sets.can_cut(id, axis)) {
        channel = static_cast<int>(analysis.channel_lengths.size());
        analysis.channel_lengths.push_back(shape[axis]);
      }
      analysis.nodes[id].channels.push_back(channel);
    }
  }
  return analysis;
}

}  // namespace keyfold::cpu::interpreter
