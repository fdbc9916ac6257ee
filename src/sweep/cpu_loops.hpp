// The formulas' loops, as the rest of the CPU back end sees them.
#pragma once

#include "ops/cpu/loops.hpp"
#include "ops/formulas/formula.hpp"

namespace samebits::detail::cpu {

/// The elements that the loops take at once.
inline constexpr int kSweepTile = 1024;

/// The loops advance through a line in steps of this many values.
inline constexpr int kSweepStep = 2 * kGranule;
/// `load_quads` takes lines of a multiple of this many.
inline constexpr int kQuadStep = 2 * kSweepStep;

/// Lines of contiguous accumulator values, `pitch` bytes apart.
struct Lines {
  char* data;
  int64_t pitch;
  /// Each line has one value throughout, and holds only a step of it.
  bool uniform = false;
};

/// States lie in Planes, whose `first` and `capacity` count states.
struct RowLoops {
  int fields;
  int field_bytes;
  /// Line l goes to the states from `l * pitch` on, and the identity pads it to `pitch`.
  void (*load)(const Lines* inputs, int lines, int count, int pitch, const Planes& to);
  /// The same, but joins each four neighbours into one state. It is null where that gains little.
  void (*load_quads)(const Lines* inputs, int lines, int count, int pitch, const Planes& to);
  void (*pad)(const Planes& to, int count);
  /// Joins neighbours in place, into `count` states. It works on whole granules, as does `join`.
  void (*halve)(const Planes& states, int count);
  void (*join)(const Planes& left_and_result, const Planes& right, int count);
  void (*finish)(const Planes& states, const Lines* row_inputs, int count,
                 const RowConstants& constants, const Lines* results);
};

using ElementLoop = void (*)(const Lines* inputs, int lines, int count, Lines out);
/// Rounds contiguous accumulator values to aligned elements.
using Rounder = void (*)(const char* values, int count, char* elements);
/// Writes `count` copies of each of `lines` values that lie `stride` bytes apart.
using Filler = void (*)(const char* values, int64_t stride, int lines, int count, char* copies);

// Each is for the instruction set in use.
RowLoops row_loops_for(int formula, DType accumulator);
ElementLoop element_loop_for(int formula, DType accumulator);
Rounder rounder_for(DType accumulator, DType written);
Filler filler_for(DType accumulator);

}  // namespace samebits::detail::cpu
