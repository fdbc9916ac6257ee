// The sine and cosine that CPU and GPU share, in float64. They cannot change.
#pragma once

#include "core/layout.hpp"
#include "ops/special.hpp"

namespace samebits::detail {

/// An angle as `quarters * pi / 2 + rest`. Only the last two bits of `quarters` count.
struct ReducedAngle {
  uint32_t quarters;
  double rest;
};

inline constexpr double kHalfPi = 0x1.921fb54442d18p0;

/// Payne and Hanek's reduction, for a finite x from 2^40 on. Only 192 bits of 2 / pi matter: those
/// before them give whole turns.
#ifdef __CUDACC__
__device__ __noinline__
#endif
    inline ReducedAngle
    reduce_huge_angle(double x) {
  // The word before the binary point comes first.
  static constexpr uint64_t kTwoOverPi[] = {0,
                                            0xa2f9836e4e441529,
                                            0xfc2757d1f534ddc0,
                                            0xdb6295993c439041,
                                            0xfe5163abdebbc561,
                                            0xb7246e3a424dd2e0,
                                            0x06492eea09d1921c,
                                            0xfe1deb1cb129a73e,
                                            0xe88235f52ebb4484,
                                            0xe99c7026b45f7e41,
                                            0x3991d639835339f4,
                                            0x9c845f8bbdf9283b,
                                            0x1ff897ffde05980f,
                                            0xef2f118b5a0a6d1f,
                                            0x6d367ecf27cb09b7,
                                            0x4f463f669e5fea2d,
                                            0x7527bac7ebe5f17b,
                                            0x3d0739f78a5292ea,
                                            0x6bfb5fb11f8d5d08,
                                            0x56033046fc7b6bab};
  constexpr uint64_t kLeadingBit = uint64_t{1} << 52;
  const auto bits = bit_cast<uint64_t>(x);
  const uint64_t significand = (bits & (kLeadingBit - 1)) | kLeadingBit;
  const int first = static_cast<int>(bits >> 52) - 1075 + 62;
  uint64_t words[3];
  for (int i = 0; i < 3; ++i) {
    const uint64_t* from = kTwoOverPi + first / 64 + i;
    words[i] = from[0] << first % 64 | from[1] >> 1 >> (63 - first % 64);
  }
  // The product counts quarters, and has two bits before its point.
  const uint64_t middle = significand * words[1],
                 low = middle + high_product(significand, words[2]);
  const uint64_t high =
      significand * words[0] + high_product(significand, words[1]) + (low < middle ? 1 : 0);
  const double fraction =
      std::fma(static_cast<double>(low << 2 >> 11), 0x1p-53,
               static_cast<double>(static_cast<int64_t>(high << 2 | low >> 62)));
  return {static_cast<uint32_t>((high + (uint64_t{1} << 61)) >> 62),
          fraction * (kHalfPi * 0x1p-64)};
}

/// For x >= 0. Infinity and NaN leave a rest of NaN.
SAMEBITS_SHARED ReducedAngle reduce_angle(double x) {
  if (x >= 0x1p40 && x < kInfinity<double>) return reduce_huge_angle(x);
  const double rounded = std::fma(x, 0x1.45f306dc9c883p-1, 0x1.8p52), n = rounded - 0x1.8p52;
  const double rest = std::fma(n, -0x1.1a62633145c07p-54, std::fma(n, -kHalfPi, x));
  return {static_cast<uint32_t>(bit_cast<uint64_t>(rounded)),
          std::fma(n, 0x1.f1976b7ed8fbcp-110, rest)};
}

/// sin(x + more_quarters * pi / 2), for x >= 0.
SAMEBITS_SHARED double shifted_sine(double x, uint32_t more_quarters) {
  const ReducedAngle angle = reduce_angle(x);
  const uint32_t quarters = angle.quarters + more_quarters;
  const double r = angle.rest, square = r * r;
  const double sine = std::fma(r * square, polynomial<Taylor<2, 1, true>, 1, 8>(square), r);
  const double value = pick(quarters % 2 == 0, sine, polynomial<Taylor<2, 0, true>, 0, 8>(square));
  return pick(quarters % 4 < 2, value, -value);
}

SAMEBITS_SHARED double sine(double x) {
  return shifted_sine(std::abs(x), 0) * with_sign_of(x, 1.0);
}
SAMEBITS_SHARED double cosine(double x) { return shifted_sine(std::abs(x), 1); }

}  // namespace samebits::detail
