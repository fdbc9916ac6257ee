// The loops of the epilogues, compiled once for each instruction set.
#include "rowwise/cpu.hpp"
#include "runtime/cpu/instruction_sets.hpp"
#include "runtime/cpu/targets.hpp"

#ifdef SAMEBITS_HIGHWAY
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "rowwise/cpu_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace samebits::detail::cpu::HWY_NAMESPACE {
namespace {

template <class Scale, class Out>
void scale_as(const ScaledRun& run, int count, char* to) {
  using Value = typename Scale::Op::Value;
  using Stored = std::conditional_t<kIsHalf<Out>, std::uint16_t, Out>;
  const auto* values = reinterpret_cast<const Value*>(run.values);
  const auto* factors = reinterpret_cast<const Value*>(run.factors);
  const auto* others = reinterpret_cast<const Value*>(Scale::weighted ? run.weights : run.peaks);
  auto* results = reinterpret_cast<Stored*>(to);
  SAMEBITS_LANES
  for (int64_t i = 0; i < count; ++i) {
    const Value scaled = Scale::apply(values[i], {factors[i], others[i]});
    results[i] = bit_cast<Stored>(to_result<Out>(Scale::weighted ? scaled * others[i] : scaled));
  }
}

template <class Scale>
void scale(const ScaledRun& run, int count, DType written, char* results) {
  visit_type(typename Scale::Op::Outputs{}, written,
             [&]<class Out>(Out) { scale_as<Scale, Out>(run, count, results); });
}

Scaler scaler(Normalization kind, DType accumulator) {
  Scaler found = nullptr;
  visit_scaling(kind, accumulator, [&]<class Scale>(Scale) { found = scale<Scale>; });
  return found;
}

}  // namespace
}  // namespace samebits::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::detail::cpu {

Scaler scaler_for(Normalization kind, DType accumulator) {
  Scaler (*const versions[])(Normalization, DType) = SAMEBITS_VERSIONS(scaler);
  return versions[current_target()](kind, accumulator);
}

}  // namespace samebits::detail::cpu
#endif
