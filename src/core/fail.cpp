#include "core/fail.h"

namespace keyfold {
namespace {

thread_local const char* running_operator = nullptr;

}  // namespace

OperatorName::OperatorName(const char* name) : outermost_(running_operator == nullptr) {
  if (outermost_) running_operator = name;
}

OperatorName::~OperatorName() {
  if (outermost_) running_operator = nullptr;
}

const char* OperatorName::current() {
  return running_operator != nullptr ? running_operator : "keyfold";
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
