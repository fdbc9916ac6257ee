// Checks on the memory that views describe.
#pragma once

#include "plan/problem.hpp"

namespace samebits::detail {

/// The number of elements. Throws if an extent is negative or the shape is past the limit.
int64_t checked_count(const Dims& shape, const char* name);

/// Throws if the view is malformed or does not fit in the address space.
ByteRange checked_range(const View& view, const char* name);

/// Throws if writing `output` could change `input` or another element of `output`.
void check_no_overlap(const View& input, ByteRange input_range, const View& output,
                      ByteRange output_range, const char* name = "the input");

}  // namespace samebits::detail
