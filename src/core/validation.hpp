// Checks on the arguments of a call, and the texts that their errors need.
#pragma once

#include "core/dtypes.hpp"
#include "samebits/samebits.hpp"

namespace samebits::detail {

inline constexpr int64_t kMaxElements = int64_t{1} << 48;

/// The addresses from the first byte of an array to just past its last.
struct ByteRange {
  std::uintptr_t begin;
  std::uintptr_t end;
};

[[noreturn]] inline void refuse(const std::string& cause) { throw std::invalid_argument(cause); }
inline bool is_cpu(Device device) { return device.kind == Device::Kind::cpu; }
/// A placeholder address that overlaps no real array. It lets a call be validated and planned
/// before its memory exists.
inline void* placeholder_address() { return reinterpret_cast<void*>(std::uintptr_t{1} << 61); }

std::string to_string(const Dims& shape);
std::string to_string(Device device);

/// Counts a negative axis from the end. Throws if there is no such axis.
int checked_axis(int64_t axis, int rank);

void check_output(const View& output, const Dims& shape, DType dtype, Device device);

/// `view` repeated to `shape` by NumPy's rule. Throws if it does not fit, calling it `name`.
View broadcast(const View& view, const Dims& shape, const char* name);

/// The number of elements. Throws if an extent is negative or the shape is past the limit.
int64_t checked_count(const Dims& shape, const char* name);

/// Throws if the view is malformed or does not fit in the address space.
ByteRange checked_range_of_any_dtype(const View& view, const char* name);
/// Also refuses float8, which only dense reductions read.
ByteRange checked_range(const View& view, const char* name);

/// Throws if writing `output` could change `input` or another element of `output`.
void check_no_overlap(const View& input, ByteRange input_range, const View& output,
                      ByteRange output_range, const char* name = "the input",
                      const char* output_name = "out");

/// The same, except that `output` may be `input` itself.
void check_in_place_or_apart(const View& input, ByteRange input_range, const View& output,
                             ByteRange output_range);

}  // namespace samebits::detail
