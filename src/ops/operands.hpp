// Where a kernel reads its inputs, and where it writes.
#pragma once

#include "ops/operation.hpp"

namespace samebits::detail {

struct Source {
  const char* data;
  const char* end;  // of the whole array
  bool plain;       // aligned, and converted by a cast alone. The host chooses the loader by it.
  Conversion conversion;
};

/// A second output, whose strides in elements are the first one's.
struct SecondOutput {
  char* output;  // null if there is none
  DType written;
  Result result;
  int shift;  // log2 of its element's size over the first one's
};

struct Sink {
  char* data;
  int64_t split_stride;
  int64_t lane_stride;  // between the outputs of one pack
  bool takes_states;    // and not results
  DType dtype;
  SecondOutput second;
};

}  // namespace samebits::detail
