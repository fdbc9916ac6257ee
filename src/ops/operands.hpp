// Where a kernel reads its inputs, and where it writes.
#pragma once

#include "ops/operation.hpp"

namespace samebits::detail {

struct Source {
  const char* data;
  const char* end;  // of the whole array
  /// Whether the elements are aligned and need only a cast. The host chooses the loader by it.
  bool plain;
  Conversion conversion;
};

/// A second output, whose strides in elements are the first one's.
struct SecondOutput {
  char* output;  // null if there is none
  DType written;
  Result result;
  int shift;  // log2 of (its element size / the first output's)
};

/// Where a pass writes: the call's results, or states for a later pass.
struct Sink {
  char* data;
  int64_t split_stride;   // between the states of one output's splits
  int64_t output_stride;  // between the outputs of one pack
  bool takes_states;      // false if it takes finished results
  DType dtype;
  SecondOutput second;
};

}  // namespace samebits::detail
