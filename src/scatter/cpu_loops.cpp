// Compiles the terms of a fold, and the steps that read whole rows, once for each instruction set.
#include "scatter/cpu_loops.hpp"

#include "runtime/cpu/instruction_sets.hpp"
#include "runtime/cpu/targets.hpp"
#include "scatter/cpu_softmax.hpp"

#ifdef SAMEBITS_HIGHWAY
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "scatter/cpu_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace samebits::detail::cpu::HWY_NAMESPACE {
namespace {

template <Term Kind, class Value>
void write_terms(const Terms& terms, const char* from, int64_t place, int64_t row, int64_t column,
                 int count, char* to) {
  const Terms local = terms;
  const auto* values = reinterpret_cast<const Value*>(from);
  auto* results = reinterpret_cast<Value*>(to);
  SAMEBITS_LANES
  for (int64_t i = 0; i < count; ++i)
    results[i] = local.of<Kind>(values[i], place, row, column + i);
}

TermWriter term_writer(Term kind, DType accumulator) {
  TermWriter found = nullptr;
  visit_type(Types<float, double>{}, accumulator, [&]<class Value>(Value) {
    if (kind == Term::weighted) found = write_terms<Term::weighted, Value>;
    if (kind == Term::won) found = write_terms<Term::won, Value>;
  });
  return found;
}

// Only code that is inlined here gets this target's instructions.
[[gnu::flatten]] void find_winners(FindWinners step, int64_t first, int64_t end) {
  step.run(first, end);
}
[[gnu::flatten]] void dot_rows(DotRows step, int64_t first, int64_t end) { step.run(first, end); }
[[gnu::flatten]] void scale_sources(ScaleSources step, int64_t first, int64_t end) {
  step.run(first, end);
}

}  // namespace
}  // namespace samebits::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::detail::cpu {

TermWriter term_writer_for(Term kind, DType accumulator) {
  TermWriter (*const versions[])(Term, DType) = SAMEBITS_VERSIONS(term_writer);
  return versions[current_target()](kind, accumulator);
}

void run_tasks(const FindWinners& step, int64_t first, int64_t end) {
  void (*const versions[])(FindWinners, int64_t, int64_t) = SAMEBITS_VERSIONS(find_winners);
  versions[current_target()](step, first, end);
}

void run_tasks(const DotRows& step, int64_t first, int64_t end) {
  void (*const versions[])(DotRows, int64_t, int64_t) = SAMEBITS_VERSIONS(dot_rows);
  versions[current_target()](step, first, end);
}

void run_tasks(const ScaleSources& step, int64_t first, int64_t end) {
  void (*const versions[])(ScaleSources, int64_t, int64_t) = SAMEBITS_VERSIONS(scale_sources);
  versions[current_target()](step, first, end);
}

}  // namespace samebits::detail::cpu
#endif
