// The loops that convert elements and map them to values, compiled once for each instruction set.
#include <cstring>

#include "ops/cpu/loops.hpp"
#include "runtime/cpu/targets.hpp"

#ifdef SAMEBITS_HIGHWAY
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/readers.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace samebits::detail::cpu::HWY_NAMESPACE {
namespace {

// Widens whole vectors of float16 if the target has an instruction for it. Returns how many
// elements it converted.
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
  // Load a built-in type, since the compiler does not vectorise loads of structs.
  using Loaded = std::conditional_t<
      kIsHalf<Stored>, std::uint16_t,
      std::conditional_t<std::is_same_v<Stored, Bool> || kIsFloat8<Stored>, std::uint8_t, Stored>>;
  Loaded element;
  std::memcpy(&element, at, sizeof element);
  return convert<Value>(convert<Through>(Stored{element}));
}

template <class Value, class Stored, class Through>
void read(const char* from, int64_t stride, int count, char* to) {
  auto* values = reinterpret_cast<Value*>(to);
  constexpr bool kNarrows = !std::is_same_v<Through, Value> && !std::is_same_v<Through, Stored>;
  if (stride != sizeof(Stored) || kNarrows) {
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
  visit_type(Accumulators{}, accumulator, [&]<class Value>(Value) {
    visit_conversion<Value>(conversion, [&]<class Stored, class Through>(Stored, Through) {
      found = read<Value, Stored, Through>;
    });
  });
  return found;
}

template <class T, class Map>
void map(const char* const* operands, int count, char* to) {
  const auto* x = reinterpret_cast<const T*>(operands[0]);
  const auto* y = reinterpret_cast<const T*>(operands[1]);
  const auto mask = [&](int operand) {
    return reinterpret_cast<const std::uint8_t*>(operands[operand]);
  };
  const auto fill = [&](auto value_at) {
    auto* values = reinterpret_cast<decltype(value_at(0))*>(to);
    SAMEBITS_LANES
    for (int64_t i = 0; i < count; ++i) values[i] = value_at(i);
  };
  if constexpr (std::is_same_v<Map, Product<T>> || std::is_same_v<Map, Weighing<T>>) {
    fill([=](int64_t i) { return Map::apply(x[i], y[i]); });
  } else if constexpr (std::is_same_v<Map, Selection<T>>) {
    fill([x, chosen = mask(1)](int64_t i) { return Map::apply(x[i], chosen[i]); });
  } else {
    fill([x, y, chosen = mask(2)](int64_t i) { return Map::apply(x[i], y[i], chosen[i]); });
  }
}

Mapper mapper(MapKind kind, DType accumulator) {
  Mapper found = nullptr;
  visit_type(Accumulators{}, accumulator,
             [&]<class T>(T) { visit_map<T>(kind, [&]<class Map>(Map) { found = map<T, Map>; }); });
  return found;
}

}  // namespace
}  // namespace samebits::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::detail::cpu {

Reader reader_for(DType accumulator, Conversion conversion) {
  Reader (*const versions[])(DType, Conversion) = SAMEBITS_VERSIONS(reader);
  return versions[current_target()](accumulator, conversion);
}

Mapper mapper_for(MapKind kind, DType accumulator) {
  Mapper (*const versions[])(MapKind, DType) = SAMEBITS_VERSIONS(mapper);
  return versions[current_target()](kind, accumulator);
}

}  // namespace samebits::detail::cpu
#endif
