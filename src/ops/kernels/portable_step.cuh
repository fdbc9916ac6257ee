// A step of 16-bit products without tensor cores. docs/products.md defines it.
#pragma once

#include "ops/convert.hpp"
#include "ops/kernels/steps.hpp"

namespace samebits::detail::cuda {

/// A value as significand * 2^exponent. A subnormal has its format's least exponent.
struct Factor {
  // These stand for an exponent. Added to any other, they stay far outside the range of real ones.
  static constexpr int kOfZero = -4096, kOfNonFinite = 8192;

  float significand;
  int exponent;

  Factor() = default;
  template <class T>
  __device__ explicit Factor(T x) : significand(convert<float>(x)) {
    constexpr int kLeast = std::is_same_v<T, Half> ? -14 : -126;
    const int biased = bit_cast<uint32_t>(significand) >> 23 & 0xFF;
    exponent = significand == 0 ? kOfZero
               : biased == 0xFF ? kOfNonFinite
                                : max(biased - 127, kLeast);
    // In two multiplications, since 2^-127 is no normal number.
    if (biased != 0xFF) significand = significand * power_of_two(1 - max(exponent, kLeast)) * 0.5F;
  }

  /// For exponents from -126 to 127.
  static __device__ float power_of_two(int exponent) {
    return bit_cast<float>((exponent + 127) << 23);
  }
};

__device__ __forceinline__ float portable_step(const Factor (&a)[kChainStep],
                                               const Factor (&b)[kChainStep], float total) {
  constexpr int kFractionBits = 25, kLeastAnchor = -133;
  const Factor before(total);
  int anchor = max(before.exponent, kLeastAnchor);
#pragma unroll
  for (int k = 0; k < kChainStep; ++k) anchor = max(anchor, a[k].exponent + b[k].exponent);

  if (anchor > Factor::kOfNonFinite / 4) {
    // An infinity or a NaN decides the result, and of the other factors only the signs count.
#pragma unroll
    for (int k = 0; k < kChainStep; ++k) total += a[k].significand * b[k].significand;
    return total;
  }

  // Converting to an integer cuts toward zero. A product has under 2^27 units, so 16 fit an int.
  const int unit = anchor - kFractionBits;
  const auto units_of = [&](float significand, int exponent) {
    return static_cast<int>(significand * Factor::power_of_two(max(exponent - unit, -2)));
  };
  int products = 0;
#pragma unroll
  for (int k = 0; k < kChainStep; ++k)
    products += units_of(a[k].significand * b[k].significand, a[k].exponent + b[k].exponent);
  const float cut =
      __ll2float_rz(int64_t{products} + units_of(before.significand, before.exponent));

  // 2^unit may be no float. Scaling up is exact or overflows, and scaling down must cut again.
  const float half_scaled = cut * Factor::power_of_two(unit / 2);
  const float rest = Factor::power_of_two(unit - unit / 2);
  return unit > 0 ? half_scaled * rest : __fmul_rz(half_scaled, rest);
}

}  // namespace samebits::detail::cuda
