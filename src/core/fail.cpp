#include "core/fail.h"

namespace keyfold {
namespace {

thread_local const OperatorName* outermost = nullptr;

}  // namespace

OperatorName::OperatorName(const char* name, Account account)
    : name_(name), account_(std::move(account)) {
  if (outermost == nullptr) outermost = this;
}

OperatorName::~OperatorName() {
  if (outermost == this) outermost = nullptr;
}

const char* OperatorName::current() { return outermost != nullptr ? outermost->name_ : "keyfold"; }

OperatorName::Account OperatorName::account() {
  if (outermost == nullptr) return std::make_shared<std::atomic<size_t>>();
  if (!outermost->account_) outermost->account_ = std::make_shared<std::atomic<size_t>>();
  return outermost->account_;
}

std::string text_of(const Shape& shape) {
  std::string text = "(";
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (axis > 0) text += ", ";
    text += shape[axis] == kUnknown ? "None" : std::to_string(shape[axis]);
  }
  return text + (shape.size() == 1 ? ",)" : ")");
}

std::string text_of(Device device) {
  return device.kind == DeviceKind::Cpu ? "cpu" : "cuda:" + std::to_string(device.index);
}

void Shape::refuse_rank() {
  fail<ValueError>("an array or result has more than ", kMaxRank,
                   " axes, which is the limit; merge some with a reshape");
}

}  // namespace keyfold
