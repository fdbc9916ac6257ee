// The element types.
#pragma once

#include <cstdint>

namespace samebits {

enum class DType : std::uint8_t {
  bool8,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
  // Only `reduce`, `reduce_pair`, `vecdot` and `average` read these, and nothing writes them.
  float8_e4m3fn,
  float8_e5m2,
};

/// Bytes in one element.
int size_of(DType dtype);
/// NumPy's name for the type.
const char* name_of(DType dtype);

}  // namespace samebits
