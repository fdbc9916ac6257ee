// The engines that work a warp at a time. An *engine* takes attention's two kinds of product:
//
// - `multiply` sets a warp's 16 rows of products of held rows and streamed lines.
// - `accumulate` extends its totals by one step of factors times streamed lines. `round` makes
// those
//   factors from a lane's numbers, and `sum` extends the chains of the factors times 1.
//
// Calls stand between `begin` and `end`, which name the registers that they use. The warps of a
// *team* must all make the same calls.
#pragma once

#include "attention/kernels/shared_lines.cuh"
#include "ops/kernels/mma_step.cuh"
#include "ops/kernels/portable_step.cuh"

namespace samebits::detail::attention {

/// A lane's numbers of one step, rounded to a 16-bit type.
template <class T>
struct HalfFactors {
  static constexpr uint32_t kOnes = std::is_same_v<T, Half> ? 0x3C003C00 : 0x3F803F80;
  uint32_t pairs[kInStep / 2];

  __device__ __forceinline__ void round(const float* numbers) {
#pragma unroll
    for (int i = 0; i < kInStep / 2; ++i)
      pairs[i] = rounded_pair<T>(numbers[2 * i], numbers[2 * i + 1]);
  }
};

struct WarpEngine {
  static constexpr int kTeamWarps = 1;

  template <Tile>
  static __device__ void become_copier() {}
  template <Tile>
  static __device__ void become_worker() {}
  /// Comes between a wait for shared memory and the products that read it.
  static __device__ void see_copies() {}
  /// Ends the arithmetic that makes these, as `begin` does too.
  template <class... Registers>
  static __device__ void settle(Registers&...) {}
  template <class... Registers>
  static __device__ void begin(Registers&...) {}
  template <class... Registers>
  static __device__ void end(Registers&...) {}
  static __device__ bool any_in_team(bool condition) {
    return __any_sync(kAllLanes, condition) != 0;
  }
};

template <class T, bool InHalves>
struct MmaEngine : WarpEngine {
  using Factors = HalfFactors<T>;

  template <class Held, class Streamed, int N>
  static __device__ __forceinline__ void multiply(float (&products)[N], Held held, int warp,
                                                  Streamed lines) {
#pragma unroll
    for (float& product : products) product = 0;
#pragma unroll
    for (int k = 0; k < Held::kWidth; k += kChainStep) {
      uint32_t a[4], b[4];
      load_matrices<false>(a, held.address(warp * kWarpRows + lane() % 16, k + lane() / 16 * 8));
#pragma unroll
      for (int i = 0; i < N; i += kInStep) {
        load_matrices<false>(
            b, lines.address(across(i) + lane() % 8 + lane() / 16 * 8, k + lane() / 8 % 2 * 8));
        mma_step<T, InHalves>(products + i, a, b);
        mma_step<T, InHalves>(products + i + 4, a, b + 2);
      }
    }
  }

  template <class Streamed, int N>
  static __device__ __forceinline__ void accumulate(float (&totals)[N], const Factors& factors,
                                                    Streamed lines, int step) {
#pragma unroll
    for (int i = 0; i < N; i += kInStep) {
      uint32_t b[4];
      load_matrices<true>(
          b, lines.address(step * kChainStep + lane() % 16, across(i) + lane() / 16 * 8));
      mma_step<T, InHalves>(totals + i, factors.pairs, b);
      mma_step<T, InHalves>(totals + i + 4, factors.pairs, b + 2);
    }
  }

  static __device__ __forceinline__ void sum(float (&sums)[4], const Factors& factors,
                                             const char* /*ones*/) {
    const uint32_t ones[] = {Factors::kOnes, Factors::kOnes};
    mma_step<T, InHalves>(sums, factors.pairs, ones);
  }
};

/// The lane of this quad that has a step's column `k`, and which of its numbers that is.
__device__ __forceinline__ int lane_with(int k) { return lane() / 4 * 4 + k % 8 / 2; }
__device__ constexpr int number_with(int k, int which) { return k / 8 * 4 + which * 2 + k % 2; }

/// Takes 16-bit steps without tensor cores.
template <class T>
struct PortableEngine : WarpEngine {
  using Factors = HalfFactors<T>;
  using Step = Factor[kChainStep];

  template <class Held, class Streamed, int N>
  static __device__ __noinline__ void multiply(float (&products)[N], Held held, int warp,
                                               Streamed lines) {
#pragma unroll 1
    for (int i = 0; i < N; ++i) {
      float total = 0;
#pragma unroll 1
      for (int first = 0; first < Held::kWidth; first += kChainStep) {
        Step a, b;
#pragma unroll
        for (int k = 0; k < kChainStep; ++k) {
          a[k] = factor_at(held, warp * kWarpRows + row_in_warp(which_row(i)), first + k);
          b[k] = factor_at(lines, first_column() + across(i), first + k);
        }
        total = portable_step(a, b, total);
      }
      products[i] = total;
    }
  }

  template <class Streamed, int N>
  static __device__ __forceinline__ void accumulate(float (&totals)[N], const Factors& factors,
                                                    Streamed lines, int step) {
    extend(totals, factors,
           [=](int k, int column) { return factor_at(lines, step * kChainStep + k, column); });
  }

  static __device__ __forceinline__ void sum(float (&sums)[4], const Factors& factors,
                                             const char* /*ones*/) {
    extend(sums, factors, [](int, int) { return Factor(convert<T>(1.0F)); });
  }

 private:
  template <class Lines>
  static __device__ __forceinline__ Factor factor_at(Lines lines, int line, int column) {
    return Factor(lines.template read<1>(line, column).at[0]);
  }

  template <int N, class Right>
  static __device__ __noinline__ void extend(float (&totals)[N], Factors factors, Right right) {
#pragma unroll 1
    for (int which = 0; which < 2; ++which) {
      Step a, b;
#pragma unroll
      for (int k = 0; k < kChainStep; ++k) {
        const uint32_t pair =
            __shfl_sync(kAllLanes, factors.pairs[number_with(k, which) / 2], lane_with(k));
        a[k] = Factor(bit_cast<Pack<T, 2>>(pair).at[k % 2]);
      }
#pragma unroll 1
      for (int i = 0; i < N; ++i) {
        if (which_row(i) != which) continue;
#pragma unroll
        for (int k = 0; k < kChainStep; ++k) b[k] = right(k, first_column() + across(i));
        totals[i] = portable_step(a, b, totals[i]);
      }
    }
  }
};

/// Takes the chains of float32.
struct FmaEngine : WarpEngine {
  struct Factors {
    float numbers[kInStep];

    __device__ __forceinline__ void round(const float* from) {
#pragma unroll
      for (int i = 0; i < kInStep; ++i) numbers[i] = from[i];
    }
  };

  template <class Held, class Streamed, int N>
  static __device__ __forceinline__ void multiply(float (&products)[N], Held held, int warp,
                                                  Streamed lines) {
#pragma unroll
    for (float& product : products) product = 0;
#pragma unroll 2
    for (int first = 0; first < Held::kWidth; first += 4) {
      const Pack<float, 4> a[] = {held.template read<4>(warp * kWarpRows + row_in_warp(0), first),
                                  held.template read<4>(warp * kWarpRows + row_in_warp(1), first)};
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const auto b = lines.template read<4>(first_column() + across(i), first);
#pragma unroll
        for (int k = 0; k < 4; ++k)
          products[i] = std::fma(a[which_row(i)].at[k], b.at[k], products[i]);
      }
    }
  }

  template <class Streamed, int N>
  static __device__ __forceinline__ void accumulate(float (&totals)[N], const Factors& factors,
                                                    Streamed lines, int step) {
#pragma unroll
    for (int k = 0; k < kChainStep; ++k) {
      const float a[] = {__shfl_sync(kAllLanes, factors.numbers[number_with(k, 0)], lane_with(k)),
                         __shfl_sync(kAllLanes, factors.numbers[number_with(k, 1)], lane_with(k))};
#pragma unroll
      for (int i = 0; i < N; i += 4) {
        const auto b = lines.template read<2>(step * kChainStep + k, first_column() + across(i));
#pragma unroll
        for (int j = 0; j < 4; ++j) totals[i + j] = std::fma(a[j / 2], b.at[j % 2], totals[i + j]);
      }
    }
  }
};

}  // namespace samebits::detail::attention
