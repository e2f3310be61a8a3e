#include "xla/frame.h"

#include "core/fail.h"

namespace keyfold::xla {
namespace {

DType to_dtype(XLA_FFI_DataType type) {
  switch (type) {
    case XLA_FFI_DataType_PRED: return DType::Bool;
    case XLA_FFI_DataType_S8: return DType::Int8;
    case XLA_FFI_DataType_S16: return DType::Int16;
    case XLA_FFI_DataType_S32: return DType::Int32;
    case XLA_FFI_DataType_S64: return DType::Int64;
    case XLA_FFI_DataType_U8: return DType::UInt8;
    case XLA_FFI_DataType_U16: return DType::UInt16;
    case XLA_FFI_DataType_U32: return DType::UInt32;
    case XLA_FFI_DataType_U64: return DType::UInt64;
    case XLA_FFI_DataType_F16: return DType::Float16;
    case XLA_FFI_DataType_BF16: return DType::BFloat16;
    case XLA_FFI_DataType_F32: return DType::Float32;
    case XLA_FFI_DataType_F64: return DType::Float64;
    case XLA_FFI_DataType_C64: return DType::Complex64;
    case XLA_FFI_DataType_C128: return DType::Complex128;
    case XLA_FFI_DataType_F8E4M3FN: return DType::Float8E4M3FN;
    case XLA_FFI_DataType_F8E5M2: return DType::Float8E5M2;
    default:
      fail<TypeError>("an array has XLA's element type ", static_cast<int>(type),
                      ", which keyfold lacks; convert it first");
  }
}

[[noreturn]] void refuse(const char* part) {
  fail<ValueError>("XLA's call has no valid ", part,
                   "; trace the function again with this keyfold");
}

Tensor view(void* const* buffers, int64_t count, int64_t index, Device device) {
  if (index < 0 || index >= count) refuse("list of arrays");
  const auto& buffer = *static_cast<const XLA_FFI_Buffer*>(buffers[index]);
  const Shape shape(std::span<const int64_t>(buffer.dims, buffer.rank));
  return Tensor::borrow(buffer.data, shape, to_dtype(buffer.dtype), {.device = device});
}

}  // namespace

std::optional<Tensor> Frame::optional_array(const char* name) const {
  return has(name) ? std::optional(array(name)) : std::nullopt;
}

Tensor Frame::operand(int64_t index) const {
  return view(frame_.args.args, frame_.args.size, index, device_);
}

Tensor Frame::result(int64_t index) const {
  return view(frame_.rets.rets, frame_.rets.size, index, device_);
}

int64_t Frame::find(std::string_view name) const {
  for (int64_t index = 0; index < frame_.attrs.size; ++index) {
    const XLA_FFI_ByteSpan& each = *frame_.attrs.names[index];
    if (name == std::string_view(each.ptr, each.len)) return index;
  }
  return -1;
}

const void* Frame::attribute(const char* name, XLA_FFI_AttrType type) const {
  const int64_t index = find(name);
  if (index < 0 || frame_.attrs.types[index] != type) refuse(name);
  return frame_.attrs.attrs[index];
}

template <class T>
T Frame::scalar(const char* name, XLA_FFI_DataType type) const {
  const auto& found = *static_cast<const XLA_FFI_Scalar*>(attribute(name, XLA_FFI_AttrType_SCALAR));
  if (found.dtype != type) refuse(name);
  return *static_cast<const T*>(found.value);
}

int64_t Frame::integer(const char* name) const {
  return scalar<int64_t>(name, XLA_FFI_DataType_S64);
}

double Frame::real(const char* name) const { return scalar<double>(name, XLA_FFI_DataType_F64); }

std::string_view Frame::text(const char* name) const {
  const auto& span =
      *static_cast<const XLA_FFI_ByteSpan*>(attribute(name, XLA_FFI_AttrType_STRING));
  return {span.ptr, span.len};
}

std::vector<int64_t> Frame::integers(const char* name) const {
  const auto& found = *static_cast<const XLA_FFI_Array*>(attribute(name, XLA_FFI_AttrType_ARRAY));
  if (found.dtype != XLA_FFI_DataType_S64) refuse(name);
  const auto* first = static_cast<const int64_t*>(found.data);
  return {first, first + found.size};
}

std::optional<DType> Frame::optional_dtype(const char* name) const {
  return has(name) ? std::optional(parse_dtype(text(name))) : std::nullopt;
}

std::optional<Scalar> Frame::optional_scalar(const char* name, const char* imaginary) const {
  if (!has(name)) return std::nullopt;
  if (has(imaginary)) return std::complex(real(name), real(imaginary));
  switch (static_cast<const XLA_FFI_Scalar*>(attribute(name, XLA_FFI_AttrType_SCALAR))->dtype) {
    case XLA_FFI_DataType_S64: return integer(name);
    case XLA_FFI_DataType_U64: return scalar<uint64_t>(name, XLA_FFI_DataType_U64);
    default: return real(name);
  }
}

}  // namespace keyfold::xla
