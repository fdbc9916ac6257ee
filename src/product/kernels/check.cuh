// Compares this GPU's tensor cores with the portable step, on hard inputs.
#pragma once

#include "ops/kernels/portable_step.cuh"
#include "product/kernels/mma_chains.cuh"

namespace samebits::detail::cuda {

__device__ __forceinline__ uint32_t scrambled(uint32_t x) {
  for (int round = 0; round < 3; ++round) x = (x ^ x >> 15) * 0x9E3779B1U + 1;
  return x ^ x >> 16;
}

/// The seed chooses a range of exponents, from a single one to all, anywhere from the subnormals to
/// the largest. It also chooses whether there are zeros, and whether there are infinities.
template <class T>
__device__ T hard_value(uint32_t seed, uint32_t place) {
  constexpr int kFractionBits = std::is_same_v<T, Half> ? 10 : 7;
  constexpr int kOfInfinity = 0x7FFF >> kFractionBits;
  const uint32_t kind = scrambled(seed), random = scrambled(kind + place);
  const int spread = 1 << kind % 8, lowest = (kind >> 8) % kOfInfinity - spread / 2;
  const int exponent =
      max(min(lowest + static_cast<int>(random >> 16) % spread, kOfInfinity - 1), 0);
  uint32_t magnitude = exponent << kFractionBits | random % (1 << kFractionBits);
  if ((kind & 0x08) != 0 && (random & 0x6000) == 0) magnitude = 0;
  if ((kind & 0x70) == 0 && random >> 25 == 0) magnitude = kOfInfinity << kFractionBits;
  return {static_cast<std::uint16_t>((random & 0x8000) | magnitude)};
}

/// Each block is one warp. It sets `*differs` if any of its 16 x 8 chains differs.
template <class T, bool InHalves>
__global__ void check_tensor_cores(int* differs) {
  constexpr int kDepth = 3 * kChainStep;
  using Chains = MmaChains<T, ProductTile{16, 8, 16, 8, kDepth, 1}, true, true, InHalves>;
  // The columns of `b` follow the rows of `a`, at the same pitch.
  constexpr int kRows = 16, kLines = kRows + 8, kPitch = Chains::A::kPitch / sizeof(T);
  __shared__ __align__(kPackBytes) T lines[kLines][kPitch];
  begin_pass(Sync::first);
  for (int i = threadIdx.x; i < kLines * kDepth; i += kWarpSize)
    lines[i / kDepth][i % kDepth] = hard_value<T>(2 * blockIdx.x + i / kDepth / kRows, i);
  __syncwarp();

  Chains chains{};
  for (int k = 0; k < kDepth; k += kChainStep)
    chains.extend(reinterpret_cast<char*>(lines[0]), reinterpret_cast<char*>(lines[kRows]), k);
#pragma unroll 1
  for (int i = 0; i < Chains::kCount; ++i) {
    float expected = 0;
#pragma unroll 1
    for (int first = 0; first < kDepth; first += kChainStep) {
      Factor a[kChainStep], b[kChainStep];
#pragma unroll
      for (int k = 0; k < kChainStep; ++k) {
        a[k] = Factor(lines[chains.row() + chains.down(i)][first + k]);
        b[k] = Factor(lines[kRows + chains.column() + chains.across(i)][first + k]);
      }
      expected = portable_step(a, b, expected);
    }
    const float actual = chains.totals[i];
    if (actual != expected && !(is_nan(actual) && is_nan(expected))) *differs = 1;
  }
}

}  // namespace samebits::detail::cuda
