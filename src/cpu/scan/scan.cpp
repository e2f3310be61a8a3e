// The interpreter of fused bodies. Each worker takes a tile of channels through blocks of steps.
#include <map>

#include "cpu/kernels.h"
#include "cpu/runtime/memory.h"
#include "cpu/runtime/parallel.h"
#include "cpu/scan/schedule.h"

namespace keyfold::cpu {
namespace interpreter {
namespace {

/// One scan, as all workers see it.
struct Job {
  const Scan& scan;
  Analysis analysis;
  Tiling tiling;
  /// Where a round finds each state. A state that several tiles compute needs a copy, since the
  /// tile that stores it may finish before another has started.
  std::vector<Tensor> states;
};

class alignas(kLineBytes) Worker {
 public:
  Worker(const Job& job, Checkpoint checkpoint)
      : job_(job), scan_(job.scan), checkpoint_(checkpoint) {}

  /// Takes one tile through steps [first, last).
  void run(int64_t tile, int64_t first, int64_t last) {
    Schedule& schedule = open(tile, first);
    run_stage(schedule.stages[kSetup], 1);
    for (int64_t done = first; done < last;) {
      const int64_t steps = std::min(job_.tiling.block_steps, last - done);
      run_stage(schedule.stages[kBefore], steps);
      run_loop(schedule, steps);
      run_stage(schedule.stages[kAfter], steps);
      run_stage(schedule.stages[kCarry], steps);
      done += steps;
      if (done == last) break;
      for (const auto& [slot, stride] : sequences_) slots_[slot] += steps * stride;
    }
    run_stage(schedule.stages[kFinish], 1);
  }

 private:
  void prepare(Instruction& instruction, int64_t steps) const {
    for (int array = 0; array < kMaxArrays; ++array) {
      instruction.addresses[array] = slots_[instruction.slots[array]] + instruction.offsets[array];
    }
    if (instruction.step_loop >= 0) {
      instruction.loop(instruction.step_loop).length = instruction.per_step * steps;
    }
  }

  void run_checked(const Instruction& instruction, int64_t step) {
    const double work = work_of(instruction);
    if (work > Checkpoint::kInterval) return run_in_pieces(instruction, step, checkpoint_);
    run_at(instruction, step);
    checkpoint_.pass(work);
  }

  void run_stage(std::vector<Instruction>& instructions, int64_t steps) {
    for (Instruction& instruction : instructions) {
      if (slots_[instruction.slots[0]] == nullptr) continue;
      prepare(instruction, steps);
      run_checked(instruction, steps - 1);
    }
  }

  void run_loop(Schedule& schedule, int64_t steps) {
    std::vector<Instruction>& instructions = schedule.stages[kLoop];
    if (instructions.empty()) return;
    double work = 0;
    for (Instruction& instruction : instructions) {
      prepare(instruction, steps);
      work += work_of(instruction);
    }
    const double block_work = work * static_cast<double>(steps);
    if (schedule.chain.run != nullptr && block_work <= Checkpoint::kInterval) {
      schedule.chain.run(schedule.chain, steps);
      return checkpoint_.pass(block_work);
    }
    for (int64_t step = 0; step < steps; ++step) {
      if (work > Checkpoint::kInterval) {
        for (const Instruction& instruction : instructions) run_checked(instruction, step);
      } else {
        for (const Instruction& instruction : instructions) run_at(instruction, step);
        checkpoint_.pass(work);
      }
    }
  }

  /// Finds the tile's schedule, and points the slots at its part of each array.
  Schedule& open(int64_t tile, int64_t first_step) {
    const PerChannel& lengths = job_.analysis.channel_lengths;
    PerChannel size = job_.tiling.tile;
    corner_.resize(size.size());
    for (size_t channel = size.size(); channel-- > 0;) {
      const int64_t parts = ceil_div(lengths[channel], size[channel]);
      corner_[channel] = tile % parts * size[channel];
      size[channel] = std::min(size[channel], lengths[channel] - corner_[channel]);
      tile /= parts;
    }
    const auto [entry, is_new] = schedules_.try_emplace(size);
    if (is_new) entry->second = make_schedule(scan_, job_.analysis, job_.tiling, size);
    open_scratch(entry->second);
    open_arrays(first_step);
    return entry->second;
  }

  void open_scratch(const Schedule& schedule) {
    if (schedule.scratch_bytes > scratch_bytes_) {
      scratch_ = Scratch<std::byte>(schedule.scratch_bytes);
      scratch_bytes_ = schedule.scratch_bytes;
    }
    slots_.assign(first_buffer_slot(scan_), nullptr);
    for (const int64_t offset : schedule.buffer_offsets) slots_.push_back(scratch_.data() + offset);
  }

  void open_arrays(int64_t first_step) {
    sequences_.clear();
    for (int id = 0; id < std::ssize(scan_.nodes); ++id) {
      const StepNode& node = scan_.nodes[id];
      if (is_computed(node)) continue;
      const bool is_state = node.role == Role::State;
      open_array(id, id, is_state ? job_.states[node.index] : source_array(scan_, node),
                 first_step);
    }
    for (size_t index = 0; index < scan_.new_states.size(); ++index) {
      open_result(final_state_slot(scan_, index), scan_.new_states[index], first_step);
    }
    for (size_t index = 0; index < scan_.outputs.size(); ++index) {
      open_result(output_slot(scan_, index), scan_.outputs[index], first_step);
    }
  }

  /// Of the tiles that compute the same elements, the first stores them; the others' slot is null.
  void open_result(int slot, const StepResult& result, int64_t first_step) {
    for (int channel = 0; channel < std::ssize(corner_); ++channel) {
      if (corner_[channel] != 0 && !job_.analysis.nodes[result.node].has(channel)) return;
    }
    open_array(slot, result.node, result.to, first_step);
  }

  void open_array(int slot, int id, const Tensor& array, int64_t first_step) {
    // An empty array is never read, but a fold over it still has to find an address.
    slots_[slot] = scratch_.data();
    if (array.size() == 0) return;
    const std::vector<int>& channels = job_.analysis.nodes[id].channels;
    const int lead = array.rank() - static_cast<int>(channels.size());
    int64_t offset = 0;
    for (int axis = 0; axis < std::ssize(channels); ++axis) {
      if (channels[axis] != kNoChannel) {
        offset += corner_[channels[axis]] * array.strides()[lead + axis];
      }
    }
    if (lead == 1) {
      offset += first_step * array.strides()[0];
      sequences_.emplace_back(slot, array.strides()[0]);
    }
    slots_[slot] = array.data<std::byte>() + offset;
  }

  const Job& job_;
  const Scan& scan_;
  Checkpoint checkpoint_;
  std::map<PerChannel, Schedule> schedules_;  ///< By the tile's size.
  Scratch<std::byte> scratch_;
  int64_t scratch_bytes_ = -1;
  PerChannel corner_;
  std::vector<std::byte*> slots_;
  std::vector<std::pair<int, int64_t>>
      sequences_;  ///< Slots that move with the steps, and how far.
};

void run_round(Job& job, Interruption& interruption, std::vector<Worker>& workers, int64_t first,
               int64_t steps) {
  for (size_t index = 0; index < job.states.size(); ++index) {
    const Tensor& latest = job.scan.new_states[index].to;
    if (job.states[index].data() != latest.data()) copy(latest, job.states[index]);
  }
  // Without states, the steps are as independent as the tiles.
  const int64_t tiles = job.tiling.tiles;
  const bool splits_steps = job.states.empty() && tiles < 8 * job.tiling.workers;
  const int64_t parts = splits_steps ? std::min<int64_t>(job.tiling.workers, steps) : 1;
  const auto threads = static_cast<int>(std::min<int64_t>(job.tiling.workers, tiles * parts));
  std::atomic<int64_t> next = 0;
  parallel(threads, [&](int worker) {
    interruption.run(worker, [&] {
      for (int64_t task = next++; task < tiles * parts; task = next++) {
        workers[worker].run(task / parts, first + part_begin(steps, parts, task % parts),
                            first + part_begin(steps, parts, task % parts + 1));
      }
    });
  });
}

}  // namespace
}  // namespace interpreter

void scan(const Scan& scan) {
  if (scan.nodes.empty()) return;
  interpreter::Job job = {scan, interpreter::analyse(scan)};
  job.tiling = interpreter::choose_tiling(scan, job.analysis);
  for (size_t index = 0; index < scan.states.size(); ++index) {
    const auto& [node, final_value] = scan.new_states[index];
    copy(scan.states[index], final_value);
    const bool in_place = is_cut_fully(job.analysis.nodes[node], job.analysis, job.tiling);
    job.states.push_back(in_place ? final_value
                                  : allocate(final_value.shape(), final_value.dtype()));
  }
  std::vector<interpreter::Worker> workers;
  workers.reserve(job.tiling.workers);
  interpreter::Interruption interruption(scan.poll);
  for (int worker = 0; worker < job.tiling.workers; ++worker) {
    workers.emplace_back(job, interpreter::Checkpoint(interruption, worker));
  }
  for (int64_t first = 0; first < scan.steps; first += job.tiling.round_steps) {
    if (first > 0) interruption.check(0);
    interpreter::run_round(job, interruption, workers, first,
                           std::min(job.tiling.round_steps, scan.steps - first));
  }
}

}  // namespace keyfold::cpu
