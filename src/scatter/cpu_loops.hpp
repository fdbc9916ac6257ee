// The loops of gathered calls that are compiled for each instruction set.
#pragma once

#include "scatter/kernels/args.hpp"

namespace samebits::detail {

struct FindWinners;
struct DotRows;
struct ScaleSources;

namespace cpu {

/// Writes `Terms::of` for `count` accumulator values from `column` on. `to` may be `values`.
using TermWriter = void (*)(const Terms& terms, const char* values, int64_t place, int64_t row,
                            int64_t column, int count, char* to);

/// Null for plain terms.
TermWriter term_writer_for(Term kind, DType accumulator);

/// Runs a range of a step's tasks. Those that read whole rows have vector code.
template <class Step>
void run_tasks(const Step& step, int64_t first, int64_t end) {
  const Step local = step;  // a copy, so that the compiler knows that no store changes it
  local.run(first, end);
}
void run_tasks(const FindWinners& step, int64_t first, int64_t end);
void run_tasks(const DotRows& step, int64_t first, int64_t end);
void run_tasks(const ScaleSources& step, int64_t first, int64_t end);

}  // namespace cpu
}  // namespace samebits::detail
