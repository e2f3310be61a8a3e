// A stored program is a run of little-endian 64-bit words, in which a list is its length and items:
//
//   "KEYFOLDP", version, number of nodes, nodes, list of new states, list of emitted, checksum
//   node     = role, dtype, then by role:
//   constant = list of lengths, elements padded to a whole word
//   computed = op, list of operands, list of attributes
//
// Loading replays it through the builder, so it passes every check that a new program does.
#include <bit>

#include "core/arrays/layout.h"
#include "core/scan/program.h"

namespace keyfold {
namespace {

static_assert(std::endian::native == std::endian::little);

using Value = ProgramBuilder::Value;

constexpr std::string_view kMagic = "KEYFOLDP";
constexpr int64_t kVersion = 1;
constexpr int64_t kWord = sizeof(int64_t);

/// FNV-1a.
int64_t checksum(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return static_cast<int64_t>(hash);
}

void write(std::string& bytes, int64_t word) {
  bytes.append(reinterpret_cast<const char*>(&word), kWord);
}

template <class List>
void write_list(std::string& bytes, const List& list) {
  write(bytes, std::ssize(list));
  for (const int64_t word : list) write(bytes, word);
}

void write_constant(std::string& bytes, const Tensor& constant) {
  write_list(bytes, constant.shape());
  bytes.append(constant.data<char>(), constant.size() * itemsize(constant.dtype()));
  bytes.resize(round_up(std::ssize(bytes), kWord));
}

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }

  const void* take(int64_t words) {
    if (words > std::ssize(rest_) / kWord) throw ValueError("it ends too early");
    const char* start = rest_.data();
    rest_.remove_prefix(words * kWord);
    return start;
  }

  int64_t word() {
    int64_t value = 0;
    memcpy(&value, take(1), kWord);
    return value;
  }

  template <class T>
  T up_to(T last) {
    const int64_t value = word();
    if (value < 0 || value > static_cast<int64_t>(last)) {
      throw ValueError(join_text("the number ", value, " is out of range"));
    }
    return static_cast<T>(value);
  }

  int64_t count() { return up_to(std::ssize(rest_) / kWord); }

  std::vector<int64_t> numbers() {
    std::vector<int64_t> list(count());
    for (int64_t& number : list) number = word();
    return list;
  }

  std::vector<Value> values() {
    std::vector<Value> list(count());
    for (Value& value : list) value = up_to(static_cast<Value>(INT32_MAX));
    return list;
  }

 private:
  std::string_view rest_;
};

Value read_constant(Reader& reader, ProgramBuilder& builder, DType dtype) {
  const Shape shape(reader.numbers());
  const void* data = reader.take(ceil_div(element_count(shape) * itemsize(dtype), kWord));
  return builder.constant(Tensor::borrow(data, shape, dtype));
}

Value read_computed(Reader& reader, ProgramBuilder& builder, DType dtype) {
  const Op op = reader.up_to(static_cast<Op>(kOpCount - 1));
  const std::vector<Value> operands = reader.values();
  const std::vector<int64_t> attributes = reader.numbers();
  if (op == Op::Cast && operands.size() == 1) return builder.cast(operands[0], dtype);
  return builder.apply(op, operands, attributes);
}

Value read_node(Reader& reader, ProgramBuilder& builder, Role role, DType dtype) {
  switch (role) {
    case Role::State: return builder.state(dtype);
    case Role::Input: return builder.input(dtype);
    case Role::Capture: return builder.capture(dtype);
    case Role::Constant: return read_constant(reader, builder, dtype);
    default: return read_computed(reader, builder, dtype);
  }
}

Program read_program(Reader& reader) {
  ProgramBuilder builder;
  for (int64_t id = 0, count = reader.count(); id < count; ++id) {
    const Role role = reader.up_to(Role::Computed);
    const DType dtype = reader.up_to(DType::Complex128);
    const Value value = read_node(reader, builder, role, dtype);
    if (static_cast<int64_t>(value) != id || builder.dtype(value) != dtype) {
      throw ValueError(join_text("value ", id, " has the wrong type"));
    }
  }
  const std::vector<Value> new_states = reader.values();
  const std::vector<Value> emitted = reader.values();
  if (!reader.at_end()) throw ValueError("it goes on after its end");
  return builder.finish(new_states, emitted);
}

}  // namespace

std::string Program::serialize() const {
  std::string bytes(kMagic);
  write(bytes, kVersion);
  write(bytes, std::ssize(data_->nodes));
  for (const Node& node : data_->nodes) {
    write(bytes, static_cast<int64_t>(node.role));
    write(bytes, static_cast<int64_t>(node.dtype));
    if (node.role == Role::Constant) write_constant(bytes, data_->constants[node.index]);
    if (node.role != Role::Computed) continue;
    write(bytes, static_cast<int64_t>(node.op));
    write_list(bytes, node.operands);
    write_list(bytes, node.attributes);
  }
  write_list(bytes, data_->new_states);
  write_list(bytes, data_->emitted);
  write(bytes, checksum(bytes));
  return bytes;
}

Program Program::deserialize(std::string_view bytes) {
  const OperatorName name("Program");
  if (!bytes.starts_with(kMagic) || std::ssize(bytes) < 3 * kWord) {
    fail<ValueError>("the bytes are damaged, or are not a program; pass what serialize returned");
  }
  const std::string_view content = bytes.substr(0, bytes.size() - kWord);
  Reader reader(content.substr(kMagic.size()));
  if (const int64_t version = reader.word(); version != kVersion) {
    fail<ValueError>("the program is damaged, or has format version ", version,
                     "; this keyfold reads version ", kVersion, ", so upgrade it or build again");
  }
  try {
    if (Reader(bytes.substr(content.size())).word() != checksum(content)) {
      throw ValueError("its checksum is wrong");
    }
    return read_program(reader);
  } catch (const Error& error) {
    fail<ValueError>("the program is damaged (", error.what(), "); build it again");
  }
}

}  // namespace keyfold
