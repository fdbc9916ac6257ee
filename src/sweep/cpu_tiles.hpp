// Presents a tile of one operand to the loops as lines of accumulator values, and stores results.
#pragma once

#include "ops/cpu/fold.hpp"
#include "sweep/cpu_loops.hpp"
#include "sweep/problem.hpp"

namespace samebits::detail::cpu {

/// Neighbouring indices, which run over a list of axes.
struct Range {
  int64_t first;
  int count;

  bool operator==(const Range&) const = default;
};

/// How one operand moves along a list of axes.
class Walk {
 public:
  Walk(const SweepAxes& axes, int operand);

  int64_t stride() const { return axes_[0].stride; }
  int64_t offset(int64_t index) const {
    int64_t bytes = 0;
    for (int axis = 0; axis < count_ - 1; ++axis) {
      bytes += index % axes_[axis].extent * axes_[axis].stride;
      index /= axes_[axis].extent;
    }
    return bytes + index * axes_[count_ - 1].stride;
  }
  /// How many of `count` indices from `index` on lie `stride()` apart.
  int reach(int64_t index, int count) const {
    return count_ == 1 ? count : at_most(axes_[0].extent - index % axes_[0].extent, count);
  }

 private:
  struct {
    int64_t extent, stride;
  } axes_[kMaxMergedAxes];
  int count_ = 0;
};

/// One operand, for one thread. A tile has a line for each outer index, and in it a value for each
/// inner one.
class TileOperand {
 public:
  /// `buffer` has room for a tile of values.
  TileOperand(const SweepProblem& problem, int operand, const SweepAxes& outer,
              const SweepAxes& inner, char* buffer);

  /// In place where that is possible. The buffer is not filled again for the same elements, which
  /// spares most of the work for weights and for values of a row.
  Lines read(Range outer, Range inner);

  /// Where a loop is to put a tile, which `store` then finishes.
  Lines destination(Range outer, Range inner) const;
  void store(Range outer, Range inner) const;

 private:
  bool is_in_place(Range outer, Range inner) const;
  Lines in_place(Range outer, Range inner) const;
  void prefetch_after(Range outer, Range inner) const;
  void read_uniform(const char* first, int lines) const;
  void read_line(const char* line, Range inner, char* to) const;
  void read_one_hot(int64_t line, Range inner, char* to) const;

  OperandEntry entry_;
  Walk outer_, inner_, outer_positions_, inner_positions_;
  int value_bytes_;
  int element_bytes_;
  bool streams_;  // from memory, in contiguous lines
  bool aligned_;
  bool plain_;
  Reader read_ = nullptr;
  Rounder round_ = nullptr;
  Filler fill_;
  char* buffer_;
  struct Held {
    int64_t offset;
    int lines;
    Range inner;

    bool operator==(const Held&) const = default;
  } held_{};
};

}  // namespace samebits::detail::cpu
