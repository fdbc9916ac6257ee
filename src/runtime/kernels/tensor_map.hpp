// What the host and a kernel both know of the tensor memory accelerator (TMA) of sm_90.
#pragma once

#include "core/portable.hpp"

namespace samebits::detail {

/// The driver's description of an array, and of the boxes in which TMA copies it.
struct alignas(128) TensorMap {
  uint64_t opaque[16];
};

inline constexpr int kMaxTensorRank = 5;

/// A rectangle of an array in shared memory. A line has 32, 64 or 128 bytes, and its packs are
/// swizzled, so that eight lines can be read at once without a bank conflict.
struct Box {
  int line_bytes, lines;

  SAMEBITS_SHARED constexpr int bytes() const { return line_bytes * lines; }
  /// Where the swizzle puts a byte. With lines of 128 bytes, pack p of line l goes to the place
  /// p ^ (l % 8) of that line.
  SAMEBITS_SHARED constexpr int swizzled(int offset) const {
    return offset ^ ((offset >> 3) & (line_bytes - 16));
  }
};

}  // namespace samebits::detail
