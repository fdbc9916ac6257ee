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

template <class Epilogue, class Out>
void scale_as(const ScaledRun& run, int count, char* to) {
  using Value = typename Epilogue::Op::Value;
  using Stored = std::conditional_t<kIsHalf<Out>, std::uint16_t, Out>;
  const auto* values = reinterpret_cast<const Value*>(run.values);
  const auto* factors = reinterpret_cast<const Value*>(run.factors);
  const auto* others = reinterpret_cast<const Value*>(Epilogue::weighted ? run.weights : run.peaks);
  auto* results = reinterpret_cast<Stored*>(to);
  SAMEBITS_LANES
  for (int64_t i = 0; i < count; ++i) {
    const Value scaled = Epilogue::apply(values[i], {factors[i], others[i]});
    results[i] = bit_cast<Stored>(to_result<Out>(Epilogue::weighted ? scaled * others[i] : scaled));
  }
}

template <class Epilogue>
void scale(const ScaledRun& run, int count, DType written, char* results) {
  visit_type(typename Epilogue::Op::Outputs{}, written,
             [&]<class Out>(Out) { scale_as<Epilogue, Out>(run, count, results); });
}

Scaler scaler(RowwiseKind kind, DType accumulator) {
  Scaler found = nullptr;
  visit_epilogue(kind, accumulator, [&]<class Epilogue>(Epilogue) { found = scale<Epilogue>; });
  return found;
}

}  // namespace
}  // namespace samebits::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::detail::cpu {

Scaler scaler_for(RowwiseKind kind, DType accumulator) {
  Scaler (*const versions[])(RowwiseKind, DType) = SAMEBITS_VERSIONS(scaler);
  return versions[current_target()](kind, accumulator);
}

}  // namespace samebits::detail::cpu
#endif
