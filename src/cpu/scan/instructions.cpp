// The loops of one instruction, and the scratch memory of all.
#include <map>

#include "cpu/scan/schedule.h"

namespace keyfold::cpu::interpreter {
namespace {

using Addresses = std::array<std::byte*, kMaxArrays>;

Addresses moved(Addresses addresses, const Offsets& strides, int64_t count) {
  for (int array = 0; array < kMaxArrays; ++array) addresses[array] += count * strides[array];
  return addresses;
}

template <class F>
void for_outer(const Instruction& instruction, size_t loops, const Addresses& at, const F& f) {
  if (loops == 0) return f(at);
  const Loop& loop = instruction.outer[loops - 1];
  for (int64_t index = 0; index < loop.length; ++index) {
    for_outer(instruction, loops - 1, moved(at, loop.strides, index), f);
  }
}

/// Calls f with the addresses of each of the instruction's nests at that step.
template <class F>
void for_each_nest(const Instruction& instruction, int64_t step, const F& f) {
  for_outer(instruction, instruction.outer.size(),
            moved(instruction.addresses, instruction.advance, step), f);
}

/// A fold's terms are cheap, and long pieces keep its operands in the cache.
constexpr double kTermsPerElement = 16;

double work_of(const Nest& nest) {
  return static_cast<double>(nest.columns.length) * static_cast<double>(nest.rows.length) *
         (1 + static_cast<double>(nest.depth.length) / kTermsPerElement);
}

/// The largest part of a nest that runs between two checks.
Nest piece_of(const Instruction& instruction) {
  constexpr int64_t kFewestColumns = 64;
  Nest piece = instruction.nest;
  const auto shorten = [&](Loop& loop, int64_t least) {
    const double part = Checkpoint::kInterval / std::max(work_of(piece), Checkpoint::kInterval);
    loop.length = std::max(least, static_cast<int64_t>(static_cast<double>(loop.length) * part));
  };
  // A fold's rows share what they read. Other rows may read what the one before wrote.
  if (instruction.is_fold) shorten(piece.columns, kFewestColumns);
  shorten(piece.rows, 1);
  shorten(piece.columns, kFewestColumns);
  return piece;
}

bool continues(const Loop& inner, const Loop& outer) {
  for (int array = 0; array < kMaxArrays; ++array) {
    if (outer.strides[array] != inner.strides[array] * inner.length) return false;
  }
  return true;
}

/// The first and last instruction, counted through all stages, that need a buffer.
struct Life {
  int first = -1;
  int last = -1;
};

std::vector<Life> find_lives(const Schedule& schedule, int first_slot, size_t buffers) {
  std::vector<Life> lives(buffers);
  std::array<int, kStageCount + 1> starts = {};
  int position = 0;
  for (int stage = 0; stage < kStageCount; ++stage) {
    for (const Instruction& instruction : schedule.stages[stage]) {
      for (const int slot : instruction.slots) {
        if (slot < first_slot) continue;
        Life& life = lives[slot - first_slot];
        life = {life.first < 0 ? position : life.first, position};
      }
      ++position;
    }
    starts[stage + 1] = position;
  }
  // What enters or leaves a repeated part has to survive all of its repeats.
  for (Life& life : lives) {
    if (life.first < starts[kBefore] && life.last >= starts[kBefore]) life.last = position - 1;
    if (life.first < starts[kLoop] && life.last >= starts[kLoop]) {
      life.last = std::max(life.last, starts[kAfter] - 1);
    }
    if (life.first < starts[kAfter] && life.last >= starts[kAfter]) {
      life.first = std::min(life.first, starts[kLoop]);
    }
  }
  return lives;
}

}  // namespace

void run_with_outer_loops(const Instruction& instruction, int64_t step) {
  for_each_nest(instruction, step, [&](const Addresses& at) {
    instruction.kernel(instruction.nest, at[0], at[1], at[2], at[3], at[4]);
  });
}

double work_of(const Instruction& instruction) {
  double work = work_of(instruction.nest);
  for (const Loop& loop : instruction.outer) work *= static_cast<double>(loop.length);
  return work;
}

void run_in_pieces(const Instruction& instruction, int64_t step, Checkpoint& checkpoint) {
  const Loop& rows = instruction.nest.rows;
  const Loop& columns = instruction.nest.columns;
  Nest piece = piece_of(instruction);
  piece.checkpoint = &checkpoint;
  const int64_t height = piece.rows.length;
  const int64_t width = piece.columns.length;
  for_each_nest(instruction, step, [&](const Addresses& corner) {
    for (int64_t row = 0; row < rows.length; row += height) {
      for (int64_t column = 0; column < columns.length; column += width) {
        piece.rows.length = std::min(height, rows.length - row);
        piece.columns.length = std::min(width, columns.length - column);
        const Addresses at = moved(moved(corner, rows.strides, row), columns.strides, column);
        instruction.kernel(piece, at[0], at[1], at[2], at[3], at[4]);
        checkpoint.pass(work_of(piece));
      }
    }
  });
}

Instruction make_instruction(Stage stage, std::span<const Place> places, const Shape& order) {
  Instruction instruction;
  instruction.slots.fill(places[0].slot);
  const bool goes_by_step = stage == kLoop || stage == kCarry;
  for (size_t array = 0; array < places.size(); ++array) {
    instruction.slots[array] = places[array].slot;
    instruction.offsets[array] = places[array].offset;
    instruction.advance[array] = goes_by_step ? places[array].strides[0] : 0;
    instruction.nest.columns.strides[array] = itemsize(places[array].dtype);
  }
  int count = 0;
  for (int position = order.size() - 1; position >= 0; --position) {
    const int64_t axis = order[position];
    Loop loop = {places[0].shape[axis]};
    for (size_t array = 0; array < places.size(); ++array) {
      loop.strides[array] = places[array].strides[axis];
    }
    if (loop.length == 1 || loop.strides[0] == 0 || (axis == 0 && goes_by_step)) continue;
    // A block's last steps may be missing, so nothing continues the loop over them.
    if (count > 0 && instruction.step_loop != count - 1 &&
        continues(instruction.loop(count - 1), loop)) {
      instruction.loop(count - 1).length *= loop.length;
    } else {
      if (count >= 2) instruction.outer.emplace_back();
      instruction.loop(count++) = loop;
    }
    if (axis == 0 && stage != kSetup) {
      instruction.step_loop = count - 1;
      instruction.per_step = instruction.loop(count - 1).length / loop.length;
    }
  }
  return instruction;
}

void place_buffers(Schedule& schedule, int first_slot, const std::vector<int64_t>& sizes) {
  const std::vector<Life> lives = find_lives(schedule, first_slot, sizes.size());
  std::vector<std::pair<int, size_t>> by_birth;
  by_birth.reserve(sizes.size());
  for (size_t buffer = 0; buffer < sizes.size(); ++buffer) {
    by_birth.emplace_back(lives[buffer].first, buffer);
  }
  std::sort(by_birth.begin(), by_birth.end());
  schedule.buffer_offsets.resize(sizes.size());
  // Offsets, by their size and the last instruction that needs them.
  std::multimap<std::pair<int64_t, int>, int64_t> taken;
  for (const auto& [birth, buffer] : by_birth) {
    const int64_t size = round_up(sizes[buffer], kLineBytes);
    int64_t& offset = schedule.buffer_offsets[buffer];
    const auto oldest = taken.lower_bound({size, -1});
    if (oldest != taken.end() && oldest->first < std::pair(size, birth)) {
      offset = oldest->second;
      taken.erase(oldest);
    } else {
      offset = schedule.scratch_bytes;
      schedule.scratch_bytes += size;
    }
    taken.emplace(std::pair(size, lives[buffer].last), offset);
  }
}

}  // namespace keyfold::cpu::interpreter
