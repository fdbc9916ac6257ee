// Sizes and printable names of the public types.
#include <iterator>

#include "plan/memory.hpp"
#include "plan/problem.hpp"

namespace samebits {

int size_of(DType dtype) {
  int size = 0;
  if (!visit_type(detail::AllTypes{}, dtype, [&](auto element) { size = sizeof element; })) {
    throw DTypeError("unknown dtype " + std::to_string(static_cast<int>(dtype)));
  }
  return size;
}

const char* name_of(DType dtype) {
  static constexpr const char* kNames[] = {
      "bool",   "int8",    "int16",    "int32",   "int64",   "uint8",     "uint16",    "uint32",
      "uint64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};
  const auto index = static_cast<std::size_t>(dtype);
  return index < std::size(kNames) ? kNames[index] : "unknown";
}

Dims contiguous_strides(const Dims& shape, DType dtype) {
  detail::checked_count(shape, "the array");
  Dims strides = shape;
  std::int64_t stride = size_of(dtype);
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

namespace detail {

std::string to_string(const Dims& shape) {
  std::string text = "(";
  for (const int64_t extent : shape) text += (text.size() > 1 ? ", " : "") + std::to_string(extent);
  return text + (shape.size() == 1 ? ",)" : ")");
}

std::string to_string(Device device) {
  return device.kind == Device::Kind::cpu ? "cpu" : "cuda:" + std::to_string(device.index);
}

}  // namespace detail
}  // namespace samebits
