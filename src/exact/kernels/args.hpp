// What the host and the kernels of exact sums agree on.
#pragma once

#include "core/layout.hpp"
#include "exact/kernels/wide_sum.hpp"
#include "ops/group_lists.hpp"
#include "ops/operands.hpp"
#include "runtime/kernels/hardware.hpp"

namespace samebits::detail::exact {

inline constexpr int kMostWideThreads = 256;
/// The inputs that a thread loads at once.
inline constexpr int kWideLoads = 8;
/// One thread sums a column of a group of up to this many sources. For a longer group, threads take
/// such windows of the sorted sources.
inline constexpr int kWideWindow = 512;
inline constexpr int kPartsInLaunch = 64;

/// The exact sum of some values, and how many they are. Integers are added as two doubles.
template <class Value>
struct WideTotal {
  using Term = std::conditional_t<std::is_same_v<Value, float> || std::is_same_v<Value, Complex64>,
                                  float, double>;
  WideSum<Term> parts[kIsComplex<Value> ? 2 : 1];
  int64_t count;
};

/// A total in global memory. It starts as zeros, and the last thread to add to it writes the
/// result.
template <class Value>
struct SharedTotal {
  WideTotal<Value> total;
  uint64_t arrived;
};

/// How totals end: as results, or as the states of a part.
struct WideSink {
  char* output;
  DType written;  // of a complex result, its real part's
  bool keeps_states;
  bool has_peaks;
  SecondOutput second;
  /// If its `gave_up` is set, a bracket has run, and only the outputs that it left are computed.
  Settings settings;
  int* alarm;  // raised by a wrong peak, unless it is null
  Layout layout;
};

struct WideOperand {
  Source source;  // without data if there is no such operand
  Layout kept, reduced;
};

/// An output's inputs are dealt to `splits` teams of neighbouring lanes.
struct WideDenseArgs {
  int64_t outputs, length, splits;
  Divisor by_outputs;
  int lane_bits;
  bool skips_nan;
  const void* peaks;  // of a logsumexp, unless its states hold them
  void* shared_totals;
  WideSink sink;
  WideOperand input, factor, mask;
};

/// The input's kept axes are the columns, and its reduced ones the positions.
struct WideGroupArgs {
  GroupLists lists;
  int64_t units;  // groups, or windows
  int64_t columns;
  Divisor by_columns;
  int pack_bits;
  bool include_self;
  const uint32_t* given_up;  // a bit for each pack of each group
  void* shared_totals;       // for each column of each window
  WideSink sink;
  WideOperand input;
  Layout slots;
};

struct WidePartsArgs {
  int64_t outputs;
  int count;
  const char* parts[kPartsInLaunch];
  Layout states;
  WideSink sink;
};

struct PeaksArgs {
  int64_t outputs;
  int state_bytes;
  char* states;
  Source source;
  Layout layout;
};

}  // namespace samebits::detail::exact
