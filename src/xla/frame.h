// One call from XLA: its arrays and attributes in keyfold's types.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "keyfold/tensor.h"
#include "xla/ffi/api/c_api.h"

namespace keyfold::xla {

class Frame {
 public:
  Frame(const XLA_FFI_CallFrame& frame, Device device) : frame_(frame), device_(device) {}

  /// The attribute of that name holds the operand's position.
  Tensor array(const char* name) const { return operand(integer(name)); }
  std::optional<Tensor> optional_array(const char* name) const;
  Tensor operand(int64_t index) const;
  int64_t num_operands() const { return frame_.args.size; }
  Tensor result(int64_t index = 0) const;

  bool has(const char* name) const { return find(name) >= 0; }
  int64_t integer(const char* name) const;
  bool flag(const char* name) const { return has(name) && integer(name) != 0; }
  double real(const char* name) const;
  std::string_view text(const char* name) const;
  std::vector<int64_t> integers(const char* name) const;
  std::optional<DType> optional_dtype(const char* name) const;
  /// A complex one has its imaginary part in the attribute `imaginary`.
  std::optional<Scalar> optional_scalar(const char* name, const char* imaginary) const;

 private:
  int64_t find(std::string_view name) const;
  const void* attribute(const char* name, XLA_FFI_AttrType type) const;
  template <class T>
  T scalar(const char* name, XLA_FFI_DataType type) const;

  const XLA_FFI_CallFrame& frame_;
  Device device_;
};

}  // namespace keyfold::xla
