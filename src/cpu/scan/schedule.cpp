// From nodes to instructions: where each value lives, and which kernel makes it.
#include "cpu/scan/schedule.h"

#include <cstdlib>
#include <optional>
#include <utility>

#include "core/arrays/layout.h"

namespace keyfold::cpu::interpreter {
namespace {

/// Values that never change are spread over short rows until a kernel's loop is this long.
constexpr int64_t kGoodRun = 64;
/// A matrix that this many steps read repays a copy with a better pitch.
constexpr int64_t kManySteps = 8;

Stage stage_of(Phase phase) { return static_cast<Stage>(phase); }
static_assert(static_cast<Stage>(Phase::After) == kAfter);

/// Rows that lie so far apart fall into few of the cache's sets.
bool crowds_cache(int64_t pitch) { return pitch != 0 && pitch % (4 * kLineBytes) == 0; }

Shape natural_order(int rank) {
  Shape order;
  for (int axis = 0; axis < rank; ++axis) order.push_back(axis);
  return order;
}

Shape with_innermost(Shape order, int64_t axis) {
  std::stable_partition(order.begin(), order.end(), [&](int64_t each) { return each != axis; });
  return order;
}

/// Whether `axes`, from the outermost in, cover consecutive elements.
bool is_dense(const Place& place, const Shape& axes) {
  int64_t expected = itemsize(place.dtype);
  for (int position = axes.size() - 1; position >= 0; --position) {
    if (place.strides[axes[position]] != expected) return false;
    expected *= place.shape[axes[position]];
  }
  return true;
}

bool is_uniform(const Place& place, const Shape& axes) {
  return std::all_of(axes.begin(), axes.end(), [&](int64_t axis) { return !place.strides[axis]; });
}

Place at_start_of(Place place, int axis) {
  place.shape = without_axis(place.shape, axis);
  place.strides = without_axis(place.strides, axis);
  return place;
}

Place at_first_step(Place place) {
  place.strides[0] = 0;
  return place;
}

class Compiler {
 public:
  Compiler(const Scan& scan, const Analysis& analysis, const Tiling& tiling, const PerChannel& tile)
      : scan_(scan),
        facts_(analysis.nodes),
        analysis_(analysis),
        tiling_(tiling),
        tile_(tile),
        places_(scan.nodes.size()),
        is_fused_(scan.nodes.size()) {}

  Schedule compile() && {
    const auto count = static_cast<int>(scan_.nodes.size());
    for (size_t index = 0; index < scan_.new_states.size(); ++index) open_state(index);
    for (size_t index = 0; index < scan_.outputs.size(); ++index) offer_output(index);
    for (int id = 0; id < count; ++id) {
      if (const int inner = fused_operand(id); inner >= 0) is_fused_[inner] = true;
    }
    for (int id = 0; id < count; ++id) {
      if (!is_fused_[id]) compile_node(id);
    }
    for (size_t index = 0; index < scan_.new_states.size(); ++index) close_state(index);
    for (size_t index = 0; index < scan_.outputs.size(); ++index) {
      copy_unless_there(kAfter, scan_.outputs[index].node, output_place(index));
    }
    place_buffers(schedule_, first_buffer_slot(scan_), buffer_sizes_);
    collapse_loop();
    schedule_.chain = make_chain(schedule_.stages[kLoop]);
    return std::move(schedule_);
  }

 private:
  Stage stage(int id) const { return stage_of(facts_[id].phase); }
  const Place& place(int id) const { return places_[id].value(); }

  Shape block_shape(int id) const {
    return Shape{tiling_.block_steps}.append(
        shape_in_tile(scan_.nodes[id].shape, facts_[id], tile_));
  }

  /// The axes of a node's block, from the outermost in.
  Shape order(int id) const {
    const std::vector<int>& channels = facts_[id].channels;
    const Shape natural = natural_order(1 + static_cast<int>(channels.size()));
    if (tiling_.vector_channel == kNoChannel) return natural;
    const auto vector = std::find(channels.begin(), channels.end(), tiling_.vector_channel);
    return with_innermost(natural, 1 + (vector - channels.begin()));
  }

  /// The innermost axes that a node's instruction loops over, until they make `length` elements.
  Shape inner_axes(int id, int64_t length) const {
    const Shape shape = block_shape(id);
    const Shape all = order(id);
    const bool over_steps = stage(id) == kBefore || stage(id) == kAfter;
    Shape axes;
    for (int position = all.size() - 1; position >= (over_steps ? 0 : 1) && length > 1;
         --position) {
      if (shape[all[position]] <= 1) continue;
      axes = Shape{all[position]}.append(axes);
      length = ceil_div(length, shape[all[position]]);
    }
    return axes;
  }

  Place external(int slot, int id, const Tensor& tensor, bool stepped) const {
    Place place = {stepped ? stepped_layout(tensor) : fixed_layout(tensor, 1), slot,
                   tensor.dtype()};
    place.shape = block_shape(id);
    return place;
  }

  Place output_place(size_t index) const {
    const StepResult& output = scan_.outputs[index];
    return external(output_slot(scan_, index), output.node, output.to, true);
  }

  /// Scratch that holds the axes in `order`, and has stride 0 along the others.
  Place allocate(const Shape& shape, DType dtype, const Shape& order, bool padded = false) {
    Place place = {{0, shape, shape}, first_buffer_slot(scan_), dtype};
    place.slot += static_cast<int>(buffer_sizes_.size());
    std::fill(place.strides.begin(), place.strides.end(), 0);
    int64_t bytes = itemsize(dtype);
    for (int position = order.size() - 1; position >= 0; --position) {
      place.strides[order[position]] = bytes;
      bytes *= shape[order[position]];
      if (padded && crowds_cache(bytes)) bytes += kLineBytes;
    }
    buffer_sizes_.push_back(bytes);
    return place;
  }

  /// `order` without the steps, unless the node needs room for each.
  Shape stored_axes(int id, const Shape& order) const {
    const bool one_row = stage(id) == kSetup || (stage(id) == kLoop && !facts_[id].outlives_step);
    return order.slice(one_row ? 1 : 0, order.size());
  }

  const Place& destination(int id) {
    if (!places_[id]) {
      places_[id] = allocate(block_shape(id), scan_.nodes[id].dtype, stored_axes(id, order(id)));
    }
    return place(id);
  }

  bool can_be_placed(int id) const {
    return is_computed(scan_.nodes[id]) && !is_view(scan_.nodes[id]) && !places_[id];
  }

  void emit(Stage stage, const Place& result, Instruction instruction) {
    if (element_count(result.shape) > 0) schedule_.stages[stage].push_back(std::move(instruction));
  }

  void copy(Stage stage, const Place& from, const Place& to) {
    // The loops follow the user's array, if there is one: it is the side that is not in cache.
    const int buffers = first_buffer_slot(scan_);
    const bool reads_user = from.slot < buffers && to.slot >= buffers;
    Shape order = natural_order(to.shape.size());
    const auto moves = [&](int64_t axis) { return from.strides[axis] != 0 || !to.strides[axis]; };
    const Strides& leader =
        reads_user && std::all_of(order.begin(), order.end(), moves) ? from.strides : to.strides;
    std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
      return std::abs(leader[a]) > std::abs(leader[b]);
    });
    Instruction instruction = make_instruction(stage, std::array{to, from}, order);
    instruction.nest.convert = converter(from.dtype, to.dtype);
    instruction.kernel = copy_kernel(from.dtype, to.dtype, instruction.nest.columns);
    emit(stage, to, std::move(instruction));
  }

  void copy_unless_there(Stage stage, int id, const Place& to) {
    const Place& from = place(id);
    if (from.slot != to.slot || from.offset != to.offset || is_view(scan_.nodes[id])) {
      copy(stage, from, to);
    }
  }

  /// A copy of an operand in that order, made as early as it can be. It stays broadcast along the
  /// axes where it is, but for those in `spread`.
  Place repack(int operand, int user, const Shape& order, const Shape& spread,
               bool padded = false) {
    const Place& from = place(operand);
    const Stage when = stage(operand) < kLoop ? stage(operand) : stage(user);
    Shape axes;
    for (const int64_t axis : order) {
      const bool varies = from.strides[axis] != 0 && (axis != 0 || when != kLoop);
      if (varies || contains(spread, axis)) axes.push_back(axis);
    }
    Place to = allocate(from.shape, from.dtype, axes, padded);
    copy(when, from, to);
    return to;
  }

  /// A state has a row for each step of a block, and one more. A step reads one and writes the
  /// next.
  void open_state(size_t index) {
    const StepResult& state = scan_.new_states[index];
    Shape shape = block_shape(state.node);
    ++shape[0];
    Place rows = allocate(shape, state.to.dtype(), order(state.node));
    --rows.shape[0];
    old_states_.push_back(rows);
    if (can_be_placed(state.node) && stage(state.node) == kLoop) places_[state.node] = next(rows);
  }

  static Place next(Place rows) {
    rows.offset += rows.strides[0];
    return rows;
  }

  void close_state(size_t index) {
    const StepResult& state = scan_.new_states[index];
    const Place first = at_first_step(old_states_[index]);
    copy_unless_there(kLoop, state.node, next(old_states_[index]));
    copy(kCarry, next(old_states_[index]), first);
    copy(kFinish, first, external(final_state_slot(scan_, index), state.node, state.to, false));
  }

  /// Lets a node be computed straight into its output.
  void offer_output(size_t index) {
    const int id = scan_.outputs[index].node;
    if (can_be_placed(id) && stage(id) != kSetup && is_cut_fully(facts_[id], analysis_, tiling_) &&
        is_dense(output_place(index), inner_axes(id, 2))) {
      places_[id] = output_place(index);
    }
  }

  /// The product within an addition, or the comparison within a Where, that one kernel can compute
  /// together with it; else -1.
  int fused_operand(int id) const {
    const StepNode& node = scan_.nodes[id];
    for (const int operand : node.operands) {
      const StepNode& inner = scan_.nodes[operand];
      const bool is_order = inner.op == Op::Less || inner.op == Op::LessEqual;
      const bool pairs =
          node.op == Op::Add ? inner.op == Op::Multiply : node.op == Op::Where && is_order;
      if (pairs && is_float(node.dtype) && scan_.nodes[inner.operands[0]].dtype == node.dtype &&
          facts_[operand].uses == 1 && stage(operand) == stage(id)) {
        return operand;
      }
    }
    return -1;
  }

  void compile_node(int id) {
    const StepNode& node = scan_.nodes[id];
    if (!is_computed(node)) return compile_source(id);
    if (is_view(node)) return compile_view(id);
    if (is_fold(node)) return compile_fold(id);
    if (node.op == Op::Concatenate) return compile_concatenate(id);
    if (node.op == Op::Cast) return copy(stage(id), place(node.operands[0]), destination(id));
    compile_map(id);
  }

  void compile_source(int id) {
    const StepNode& node = scan_.nodes[id];
    const Place array = external(id, id, source_array(scan_, node), node.role == Role::Input);
    places_[id] = node.role == Role::State ? old_states_[node.index] : array;
    if (node.role == Role::State) copy(kSetup, array, at_first_step(place(id)));
  }

  void compile_view(int id) {
    StepNode view = scan_.nodes[id];
    view.shape = shape_in_tile(view.shape, facts_[id], tile_);
    Place from = place(view.operands[0]);
    std::optional<StepLayout> layout = view_layout(view, from);
    if (!layout) {
      const Place packed =
          allocate(from.shape, from.dtype, stored_axes(id, natural_order(from.shape.size())));
      copy(stage(id), from, packed);
      from = packed;
      layout = view_layout(view, from);
    }
    places_[id] = Place{layout.value(), from.slot, from.dtype};
  }

  void compile_concatenate(int id) {
    const int64_t axis = 1 + scan_.nodes[id].attributes[0];
    Place part = destination(id);
    for (const int operand : scan_.nodes[id].operands) {
      part.shape = place(operand).shape;
      copy(stage(id), place(operand), part);
      part.offset += part.shape[axis] * part.strides[axis];
    }
  }

  void compile_map(int id) {
    const StepNode& node = scan_.nodes[id];
    std::vector<int> operands = node.operands;
    const int inner = fused_operand(id);
    if (inner >= 0) {
      std::erase(operands, inner);
      const std::vector<int>& first = scan_.nodes[inner].operands;
      operands.insert(operands.begin(), first.begin(), first.end());
    }
    const auto kernel_with = [&](int scalar) {
      if (inner < 0) return map_kernel(node.op, scan_.nodes[operands.back()].dtype, scalar);
      return node.op == Op::Add ? multiply_add_kernel(node.dtype, scalar)
                                : choice_kernel(scan_.nodes[inner].op, node.dtype, scalar);
    };
    std::vector<Place> places = {destination(id)};
    int scalar = kNoScalar;
    for (int index = 0; index < std::ssize(operands); ++index) {
      const int operand = operands[index];
      const Shape run = inner_axes(id, stage(operand) == kSetup ? kGoodRun : 2);
      places.push_back(place(operand));
      if (is_dense(place(operand), run)) continue;
      // A chain needs whole rows, and those of a fixed value cost nothing to make.
      const bool is_spread = stage(id) == kLoop && stage(operand) == kSetup &&
                             element_count(places[0].shape) <= kGoodRun * tiling_.block_steps;
      if (scalar == kNoScalar && !is_spread && is_uniform(place(operand), run) &&
          kernel_with(index) != nullptr) {
        scalar = index;
      } else {
        places.back() = repack(operand, id, order(id), run);
      }
    }
    Instruction instruction = make_instruction(stage(id), places, order(id));
    instruction.kernel = kernel_with(scalar);
    instruction.form = {scan_.nodes[inner < 0 ? id : inner].op, static_cast<int>(operands.size()),
                        node.dtype};
    emit(stage(id), places[0], std::move(instruction));
  }

  /// An operand of a fold, with contiguous columns if it is read often enough to repay a copy.
  Place fold_operand(int operand, int id, int64_t columns) {
    const Place& from = place(operand);
    const Shape axes = natural_order(from.shape.size());
    const bool reread = std::any_of(axes.begin(), axes.end(), [&](int64_t axis) {
      return from.strides[axis] == 0 &&
             (axis == 0 ? stage(operand) == kSetup : from.shape[axis] > 1);
    });
    if (columns == 0 || !reread || from.strides[columns] == 0) return from;
    const bool pads = scan_.nodes[id].op == Op::MatMul && stage(operand) == kSetup;
    const bool is_crowded = pads && scan_.steps >= kManySteps &&
                            crowds_cache(from.strides[1 + scan_.nodes[id].attributes[0]]);
    if (is_dense(from, {columns}) && !is_crowded) return from;
    return repack(operand, id, with_innermost(axes, columns), {}, pads);
  }

  void compile_fold(int id) {
    const StepNode& node = scan_.nodes[id];
    const int64_t axis = 1 + node.attributes[0];
    const Shape inner = inner_axes(id, 2);
    const int64_t columns = inner.empty() ? 0 : inner[0] + (inner[0] >= axis ? 1 : 0);
    std::vector<Place> places = {destination(id)};
    for (const int operand : node.operands) places.push_back(fold_operand(operand, id, columns));
    const bool weighted = places.size() == 3;
    if (weighted && places[1].strides[columns] == 0) std::swap(places[1], places[2]);
    Loop depth = {places[1].shape[axis]};
    for (size_t array = 1; array < places.size(); ++array) {
      depth.strides[array] = places[array].strides[axis];
      places[array] = at_start_of(places[array], static_cast<int>(axis));
    }
    Instruction instruction = make_instruction(stage(id), places, order(id));
    instruction.is_fold = true;
    instruction.nest.depth = depth;
    instruction.kernel = fold_kernel(node.op, node.dtype, weighted, instruction.nest);
    emit(stage(id), places[0], std::move(instruction));
  }

  /// A loop of one single-row instruction becomes one call, whose rows are the steps.
  void collapse_loop() {
    std::vector<Instruction>& loop = schedule_.stages[kLoop];
    if (loop.size() != 1 || loop[0].is_fold || loop[0].nest.rows.length != 1) return;
    loop[0].nest.rows.strides = std::exchange(loop[0].advance, {});
    loop[0].step_loop = 1;
    loop[0].per_step = 1;
    schedule_.stages[kBefore].push_back(std::move(loop[0]));
    loop.clear();
  }

  const Scan& scan_;
  const std::vector<NodeFacts>& facts_;
  const Analysis& analysis_;
  const Tiling& tiling_;
  const PerChannel& tile_;
  std::vector<std::optional<Place>> places_;
  std::vector<bool> is_fused_;  ///< Nodes that their only user computes.
  std::vector<Place> old_states_;
  std::vector<int64_t> buffer_sizes_;
  Schedule schedule_;
};

}  // namespace

const Tensor& source_array(const Scan& scan, const StepNode& node) {
  switch (node.role) {
    case Role::State: return scan.new_states[node.index].to;
    case Role::Input: return scan.inputs[node.index];
    case Role::Capture: return scan.captures[node.index];
    default: return scan.constants[node.index];
  }
}

Schedule make_schedule(const Scan& scan, const Analysis& analysis, const Tiling& tiling,
                       const PerChannel& tile) {
  return Compiler(scan, analysis, tiling, tile).compile();
}

}  // namespace keyfold::cpu::interpreter
