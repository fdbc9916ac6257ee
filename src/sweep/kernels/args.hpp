// What the planner and the kernels of a sweep agree on.
#pragma once

#include "core/layout.hpp"
#include "ops/formulas/formula.hpp"
#include "runtime/kernels/hardware.hpp"

namespace samebits::detail {

/// A sweep's operands are numbered. These two come first, and are not the caller's.
inline constexpr int kPositionsOperand = 0;  // its "offset" is the position in the row
inline constexpr int kStatesOperand = 1;     // where the states of a row's splits go
inline constexpr int kMaxSweepOperands = 20;

inline constexpr int kSweepThreads = 256;
inline constexpr int kMostColumnSteps = 64;
inline constexpr int kCombinedPerLane = 8;

/// How a thread reaches a pack of one operand.
enum class Access : std::uint8_t {
  constant,   // a number among the arguments; a result of this kind is not stored
  carried,    // a result of the row formula, still in registers
  one_hot,    // 1 where the position equals a stored int64, and else 0
  single,     // one element stands for the pack
  packed,     // one aligned load
  shifted,    // contiguous, but aligned only as its elements are
  strided,    // an element at a time
  unaligned,  // a byte at a time
};

union OperandValue {
  char* data;
  float constant32;
  double constant64;
};

struct SweepAxis {
  int64_t extent;
  int64_t strides[kMaxSweepOperands];
};

/// A pack lies along axis 0. The host fills the struct for the most axes, and a kernel takes as
/// much of it as it has axes.
template <int Axes>
struct SweepArgs {
  OperandValue operands[kMaxSweepOperands];
  RowConstants constants;
  int64_t rows;
  int64_t length;
  int64_t splits;        // of each row; with one, the kernel finishes its rows
  int64_t split_length;  // for columns, the positions of one thread
  bool keeps_states;
  /// Rows: the splits. Columns: the blocks side by side. Elements: the packs of a line.
  int64_t period;
  Divisor by_period;
  int bursts;        // in a split
  int block_bursts;  // of one row, in each block of a cluster
  int cluster_bits;
  struct {
    Divisor by_extent;
    SweepAxis axis;
  } axes[Axes];
};

static_assert(sizeof(SweepArgs<kMaxMergedAxes>) <= 4096, "the limit of a kernel's arguments");

}  // namespace samebits::detail
