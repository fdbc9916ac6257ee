// The loops that convert and that scale, compiled once for each instruction set.
#include "cpu/kernels.hpp"
#include "cpu/targets.hpp"

#ifdef SAMEBITS_HIGHWAY
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace samebits::detail::cpu::HWY_NAMESPACE {
namespace {

// Widens whole vectors of float16 where an instruction does that, and says how many it has done.
int widen_halves([[maybe_unused]] const char* from, [[maybe_unused]] int count,
                 [[maybe_unused]] float* values) {
  int done = 0;
#if defined(SAMEBITS_HIGHWAY) && (HWY_TARGET <= HWY_AVX2 || HWY_ARCH_ARM_A64)
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<float> floats;
  const hn::Rebind<hwy::float16_t, decltype(floats)> halves;
  const hn::Repartition<std::uint8_t, decltype(halves)> bytes;
  for (const int lanes = hn::Lanes(floats); done + lanes <= count; done += lanes) {
    const auto loaded = hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(from) + 2 * done);
    hn::StoreU(hn::PromoteTo(floats, hn::BitCast(halves, loaded)), floats, values + done);
  }
#endif
  return done;
}

template <class Value, class Stored, class Through>
SAMEBITS_SHARED Value read_one(const char* at) {
  // Vector code comes only of plain numbers.
  using Loaded =
      std::conditional_t<kIsHalf<Stored>, std::uint16_t,
                         std::conditional_t<std::is_same_v<Stored, Bool>, std::uint8_t, Stored>>;
  Loaded element;
  std::memcpy(&element, at, sizeof element);
  return convert<Value>(convert<Through>(Stored{element}));
}

template <class Value, class Stored, class Through>
void read(const char* from, int64_t stride, int count, char* to) {
  auto* values = reinterpret_cast<Value*>(to);
  if (stride != sizeof(Stored) || !std::is_same_v<Through, Value>) {
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i, from += stride)
      values[i] = read_one<Value, Stored, Through>(from);
    return;
  }
  int first = 0;
  if constexpr (std::is_same_v<Stored, Half> && std::is_same_v<Value, float>)
    first = widen_halves(from, count, values);
  SAMEBITS_LANES
  for (int64_t i = first; i < count; ++i)
    values[i] = read_one<Value, Stored, Through>(from + i * sizeof(Stored));
}

Reader reader(DType accumulator, Conversion conversion) {
  Reader found = nullptr;
  visit_type(Types<float, double, uint64_t, Complex64, Complex128>{}, accumulator,
             [&]<class Value>(Value) {
               visit_conversion<Value>(conversion,
                                       [&]<class Stored, class Through>(Stored, Through) {
                                         found = read<Value, Stored, Through>;
                                       });
             });
  return found;
}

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

Reader find_reader(int target, DType accumulator, Conversion conversion) {
  Reader (*const versions[])(DType, Conversion) = SAMEBITS_VERSIONS(reader);
  return versions[target] != nullptr ? versions[target](accumulator, conversion) : nullptr;
}

Scaler find_scaler(int target, Normalization kind, DType accumulator) {
  Scaler (*const versions[])(Normalization, DType) = SAMEBITS_VERSIONS(scaler);
  return versions[target](kind, accumulator);
}

}  // namespace samebits::detail::cpu
#endif
