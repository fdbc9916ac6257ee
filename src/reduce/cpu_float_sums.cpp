#include "reduce/cpu_float_sums.hpp"

#include <bit>

#include "runtime/cpu/instruction_sets.hpp"
#include "runtime/cpu/targets.hpp"

#ifdef SAMEBITS_HIGHWAY
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduce/cpu_float_sums.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace samebits::detail::cpu::HWY_NAMESPACE {
namespace {

#if defined(SAMEBITS_HIGHWAY) && (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3)
namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<float> kFloats;
using Vector = hn::Vec<decltype(kFloats)>;
constexpr int kLanes = hn::MaxLanes(kFloats), kStep = 8 * kLanes;

// The sums of neighbours, of `a` and then of `b`.
HWY_INLINE Vector pairs(Vector a, Vector b) {
  return hn::ConcatEven(kFloats, b, a) + hn::ConcatOdd(kFloats, b, a);
}

// The same over three levels, for the eight vectors that `load` gives.
template <class Load>
HWY_INLINE Vector eights(Load load) {
#if HWY_TARGET == HWY_AVX2
  // Crossing the halves of a vector is slow, so only the last level does.
  const auto in_halves = [](__m256 a, __m256 b) {
    return _mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xdd);
  };
  const auto fours = [&](int i) {
    return in_halves(in_halves(load(i).raw, load(i + 1).raw),
                     in_halves(load(i + 2).raw, load(i + 3).raw));
  };
  const __m256 a = fours(0), b = fours(4);
  return {_mm256_permute2f128_ps(a, b, 0x21) + _mm256_blend_ps(a, b, 0xf0)};
#else
  return pairs(pairs(pairs(load(0), load(1)), pairs(load(2), load(3))),
               pairs(pairs(load(4), load(5)), pairs(load(6), load(7))));
#endif
}

// Each lane gets the tree over `8 * steps` neighbours. Values from `count` on are padding.
HWY_INLINE Vector subtrees(const float* values, int count, int steps, const float* ahead) {
  if (count <= 0) return hn::Zero(kFloats);
  Vector stack[std::bit_width<unsigned>(kLongestSpan / kShortestSpan)];
  const auto whole_step = [&](int i) {
    if (i * kLanes % kGranule == 0) __builtin_prefetch(ahead + i * kLanes, 0, 2);
    return hn::LoadU(kFloats, values + i * kLanes);
  };
  const auto last_step = [&](int i) {
    if (i * kLanes % kGranule == 0) __builtin_prefetch(ahead + i * kLanes, 0, 2);
    const hn::RebindToSigned<decltype(kFloats)> integers;
    const auto is_live = hn::Iota(integers, i * kLanes) < hn::Set(integers, count);
    return hn::MaskedLoad(hn::RebindMask(kFloats, is_live), kFloats, values + i * kLanes);
  };
  int depth = 0, step = 0;
  for (; count > kStep; count -= kStep, values += kStep, ahead += kStep, ++step) {
    Vector sums = eights(whole_step);
    for (int carries = step; carries % 2 != 0; carries /= 2) sums = pairs(stack[--depth], sums);
    stack[depth++] = sums;
  }
  Vector sums = count == kStep ? eights(whole_step) : eights(last_step);
  for (int size = 1; size < steps; size *= 2)
    sums = (step & size) != 0 ? pairs(stack[--depth], sums) : pairs(sums, hn::Zero(kFloats));
  return sums;
}

void sum_spans(const Runs& given, int span, float* sums) {
  const Runs runs = given;
  const int share = span / (kGranule / kLanes);  // the values that give one vector
  for (int64_t run = 0; run < runs.runs; ++run) {
    const auto* values = reinterpret_cast<const float*>(runs.values + run * runs.stride);
    const auto* ahead = reinterpret_cast<const float*>(runs.ahead + run * runs.stride);
    for (int first = 0; first < span; first += share, sums += kLanes) {
      const int count = std::min(runs.count - first, share);
      hn::StoreU(subtrees(values + first, count, span / kShortestSpan, ahead + first), kFloats,
                 sums);
    }
  }
}

SpanSummer span_summer() { return sum_spans; }
#else
SpanSummer span_summer() { return nullptr; }
#endif

}  // namespace
}  // namespace samebits::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::detail::cpu {

SpanSummer span_summer_for(const OperationInfo& operation) {
  static const int float_sum = find_operation(Family::sum, DType::float32).index;
  SpanSummer (*const versions[])() = SAMEBITS_VERSIONS(span_summer);
  return operation.index == float_sum ? versions[current_target()]() : nullptr;
}

}  // namespace samebits::detail::cpu
#endif
