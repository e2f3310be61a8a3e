#include "core/scan/program.h"

#include "ops/call.h"

namespace keyfold {
namespace {

using Value = ProgramBuilder::Value;

constexpr size_t kMaxNodes = 1 << 16;

int node_of(const ProgramData& data, Value value) {
  const auto id = static_cast<int>(value);
  if (id < 0 || id >= std::ssize(data.nodes)) {
    fail<ValueError>("value ", id, " is not of this builder, which has made ", data.nodes.size());
  }
  return id;
}

std::vector<int> nodes_of(const ProgramData& data, const std::vector<Value>& values) {
  std::vector<int> ids;
  ids.reserve(values.size());
  for (const Value value : values) ids.push_back(node_of(data, value));
  return ids;
}

Value append(ProgramData& data, Node node) {
  const OperatorName name("fuse");
  if (node.dtype > DType::Complex128) {
    fail<TypeError>("cannot compile a value of type ", node.dtype, "; ", kSupportedTypes);
  }
  if (data.nodes.size() == kMaxNodes) {
    fail<ValueError>("the body has more than ", kMaxNodes,
                     " values; replace its loops with operations on whole arrays");
  }
  data.nodes.push_back(std::move(node));
  return static_cast<Value>(data.nodes.size() - 1);
}

Value append_parameter(ProgramData& data, Role role, DType dtype, std::vector<int>& siblings) {
  const Value value = append(data, {role, dtype, static_cast<int>(siblings.size())});
  siblings.push_back(static_cast<int>(value));
  return value;
}

}  // namespace

int Program::num_states() const { return static_cast<int>(data_->states.size()); }
int Program::num_inputs() const { return static_cast<int>(data_->inputs.size()); }
int Program::num_captures() const { return static_cast<int>(data_->captures.size()); }
int Program::num_outputs() const { return static_cast<int>(data_->emitted.size()); }

ProgramBuilder::ProgramBuilder() : data_(std::make_unique<ProgramData>()) {}
ProgramBuilder::ProgramBuilder(ProgramBuilder&&) noexcept = default;
ProgramBuilder& ProgramBuilder::operator=(ProgramBuilder&&) noexcept = default;
ProgramBuilder::~ProgramBuilder() = default;

Value ProgramBuilder::state(DType dtype) {
  return append_parameter(*data_, Role::State, dtype, data_->states);
}

Value ProgramBuilder::input(DType dtype) {
  return append_parameter(*data_, Role::Input, dtype, data_->inputs);
}

Value ProgramBuilder::capture(DType dtype) {
  return append_parameter(*data_, Role::Capture, dtype, data_->captures);
}

Value ProgramBuilder::constant(const Tensor& value) {
  const Call call("fuse", "value", value);
  Tensor copy = clone(value).to(Device{});
  const auto index = static_cast<int>(data_->constants.size());
  const Value result = append(*data_, {Role::Constant, value.dtype(), index});
  data_->constants.push_back(std::move(copy));
  return result;
}

Value ProgramBuilder::apply(Op op, const std::vector<Value>& operands,
                            const std::vector<int64_t>& attributes) {
  const OperatorName name("fuse");
  if (op == Op::Cast) fail<ValueError>("op is cast, which needs a type; call cast instead");
  std::vector<DType> dtypes;
  dtypes.reserve(operands.size());
  for (const Value operand : operands) dtypes.push_back(dtype(operand));
  return append(*data_, {.dtype = result_dtype(op, dtypes, attributes),
                         .op = op,
                         .operands = nodes_of(*data_, operands),
                         .attributes = attributes});
}

Value ProgramBuilder::cast(Value value, DType dtype) {
  if (this->dtype(value) == dtype) return value;
  return append(*data_, {.dtype = dtype, .op = Op::Cast, .operands = {static_cast<int>(value)}});
}

DType ProgramBuilder::dtype(Value value) const {
  const OperatorName name("fuse");
  return data_->nodes[node_of(*data_, value)].dtype;
}

Program ProgramBuilder::finish(const std::vector<Value>& new_states,
                               const std::vector<Value>& emitted) const {
  const OperatorName name("fuse");
  if (new_states.size() != data_->states.size()) {
    fail<ValueError>("the body returns ", new_states.size(), " values at step 0; it must return ",
                     data_->states.size(), " new states, then what it emits");
  }
  for (size_t index = 0; index < new_states.size(); ++index) {
    const DType before = data_->nodes[data_->states[index]].dtype;
    if (const DType after = dtype(new_states[index]); after != before) {
      fail<TypeError>("state ", index, " is ", after, " after step 0; it must stay ", before);
    }
  }
  auto data = std::make_shared<ProgramData>(*data_);
  data->new_states = nodes_of(*data_, new_states);
  data->emitted = nodes_of(*data_, emitted);
  return Program(std::move(data));
}

}  // namespace keyfold
