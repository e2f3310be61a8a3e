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

void write_part(std::ostream& text, const Shape& shape) {
  text << '(';
  for (int axis = 0; axis < shape.size(); ++axis) {
    text << (axis > 0 ? ", " : "")
         << (shape[axis] == kUnknown ? "None" : std::to_string(shape[axis]));
  }
  text << (shape.size() == 1 ? ",)" : ")");
}

void write_part(std::ostream& text, Device device) {
  text << (device.kind == DeviceKind::Cpu ? "cpu" : "cuda:" + std::to_string(device.index));
}

void Shape::refuse_rank() {
  fail<ValueError>("an array or result has more than ", kMaxRank,
                   " axes, which is the limit; merge some with a reshape");
}

}  // namespace keyfold
