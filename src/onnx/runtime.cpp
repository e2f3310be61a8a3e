#include "onnx/runtime.h"

#include <memory>

#include "core/fail.h"

namespace keyfold::onnx {
namespace {

DType to_dtype(ONNXTensorElementDataType type) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL: return DType::Bool;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8: return DType::Int8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16: return DType::Int16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32: return DType::Int32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: return DType::Int64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8: return DType::UInt8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16: return DType::UInt16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32: return DType::UInt32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64: return DType::UInt64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16: return DType::Float16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16: return DType::BFloat16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT: return DType::Float32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE: return DType::Float64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64: return DType::Complex64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX128: return DType::Complex128;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN: return DType::Float8E4M3FN;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2: return DType::Float8E5M2;
    default:
      fail<TypeError>("a tensor has ONNX element type ", static_cast<int>(type),
                      ", which keyfold lacks; declare that type in the model and rewrite it again");
  }
}

Spec describe(const OrtApi& api, const OrtValue* value) {
  OrtTensorTypeAndShapeInfo* info = nullptr;
  check(api, api.GetTensorTypeAndShape(value, &info));
  const std::unique_ptr<OrtTensorTypeAndShapeInfo, void (*)(OrtTensorTypeAndShapeInfo*)> owner(
      info, api.ReleaseTensorTypeAndShapeInfo);
  ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  check(api, api.GetTensorElementType(info, &type));
  size_t rank = 0;
  check(api, api.GetDimensionsCount(info, &rank));
  Shape shape;
  for (size_t axis = 0; axis < rank; ++axis) shape.push_back(0);
  check(api, api.GetDimensions(info, shape.begin(), rank));
  return {shape, to_dtype(type)};
}

void* data_of(const OrtApi& api, const OrtValue* value) {
  void* data = nullptr;
  check(api, api.GetTensorMutableData(const_cast<OrtValue*>(value), &data));
  return data;
}

}  // namespace

void check(const OrtApi& api, OrtStatus* status) {
  if (status == nullptr) return;
  const std::string message = api.GetErrorMessage(status);
  api.ReleaseStatus(status);
  fail<Error>(message);
}

void Attributes::require(OrtStatus* status, const char* name) const {
  if (status == nullptr) return;
  api_.ReleaseStatus(status);
  fail<ValueError>("attribute ", name,
                   " is missing or of another type; rewrite the original model again");
}

int64_t Attributes::integer(const char* name) const {
  int64_t value = 0;
  require(api_.KernelInfoGetAttribute_int64(info_, name, &value), name);
  return value;
}

int64_t Attributes::integer_or(const char* name, int64_t fallback) const {
  int64_t value = 0;
  OrtStatus* status = api_.KernelInfoGetAttribute_int64(info_, name, &value);
  if (status == nullptr) return value;
  api_.ReleaseStatus(status);
  return fallback;
}

std::vector<int64_t> Attributes::integers(const char* name) const {
  size_t size = 0;
  require(api_.KernelInfoGetAttributeArray_int64(info_, name, nullptr, &size), name);
  std::vector<int64_t> values(size);
  check(api_, api_.KernelInfoGetAttributeArray_int64(info_, name, values.data(), &size));
  return values;
}

std::string Attributes::bytes(const char* name) const {
  size_t size = 0;  // Counts a final NUL.
  require(api_.KernelInfoGetAttribute_string(info_, name, nullptr, &size), name);
  std::string value(size, '\0');
  check(api_, api_.KernelInfoGetAttribute_string(info_, name, value.data(), &size));
  value.pop_back();
  return value;
}

size_t Attributes::input_count() const {
  size_t count = 0;
  check(api_, api_.KernelInfo_GetInputCount(info_, &count));
  return count;
}

void Attributes::require_arity(size_t inputs, size_t outputs) const {
  const size_t has_inputs = input_count();
  size_t has_outputs = 0;
  check(api_, api_.KernelInfo_GetOutputCount(info_, &has_outputs));
  if (has_inputs == inputs && has_outputs == outputs) return;
  fail<ValueError>("the node has ", has_inputs, " inputs and ", has_outputs, " outputs, not ",
                   inputs, " and ", outputs, "; rewrite the original model again");
}

Context::Context(const OrtApi& api, OrtKernelContext* context, int threads)
    : api_(api), context_(context), pool_(threads, run_on_pool, this) {}

void Context::run_on_pool(const void* self, int workers, PoolScope::Work work, void* data) {
  struct Job {
    PoolScope::Work work;
    void* data;
  } job{work, data};
  const auto run = [](void* each, size_t worker) {
    static_cast<Job*>(each)->work(static_cast<Job*>(each)->data, static_cast<int>(worker));
  };
  const auto& context = *static_cast<const Context*>(self);
  check(context.api_, context.api_.KernelContext_ParallelFor(context.context_, run, workers,
                                                             /*num_batch=*/0, &job));
}

Tensor Context::input(size_t index) const {
  const OrtValue* value = nullptr;
  check(api_, api_.KernelContext_GetInput(context_, index, &value));
  if (value == nullptr) fail<ValueError>("input ", index, " is missing from the node");
  const Spec spec = describe(api_, value);
  return Tensor::borrow(static_cast<const void*>(data_of(api_, value)), *spec.shape, spec.dtype);
}

Tensor Context::output(size_t index, const Spec& spec) const {
  const Shape& shape = *spec.shape;
  OrtValue* value = nullptr;
  check(api_, api_.KernelContext_GetOutput(context_, index, shape.begin(), shape.size(), &value));
  if (value == nullptr) fail<ValueError>("output ", index, " is missing from the node");
  const DType declared = describe(api_, value).dtype;
  if (declared != spec.dtype) {
    fail<TypeError>("output ", index, " is ", spec.dtype, " but the model declares ", declared);
  }
  return Tensor::borrow(data_of(api_, value), shape, spec.dtype);
}

void Context::answer(bool value) const {
  *output(0, {Shape{}, DType::Bool}).data_as<bool>() = value;
}

}  // namespace keyfold::onnx
