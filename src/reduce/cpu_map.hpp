// The map step on the CPU: reads a short run of each operand, and makes values of them.
#pragma once

#include <array>

#include "ops/cpu/fold.hpp"
#include "reduce/problem.hpp"

namespace samebits::detail::cpu {

/// For one thread.
class MappedValues {
 public:
  MappedValues(const Problem& problem, const LoopTable& loops);

  /// Writes at most kRun values, in steps along `line`.
  void read_line(int64_t output, int64_t position, const Axis& line, int count, char* values) const;

  /// Writes the values of one output at `count` positions from `first` on.
  void read_row(int64_t output, int64_t first, int count, char* values) const;

  /// Folds `live` positions from `first` on, for each of `lanes` outputs in one line.
  void fold_strip(int64_t output, int lanes, int64_t first, int live, Planes to) const;

 private:
  struct OperandReader {
    const char* data;
    Layout kept;
    Layout reduced;
    std::optional<Values> values;  // none for a mask
  };

  const Problem& problem_;
  const LoopTable& loops_;
  Mapper map_;
  std::array<OperandReader, kMaxOperands> operands_;
  Buffers elements_;  // one for each operand
  Buffers rows_;      // one for each row of a strip
};

}  // namespace samebits::detail::cpu
