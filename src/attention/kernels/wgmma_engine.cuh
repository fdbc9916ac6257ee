// Hopper's engine, whose team is a warpgroup. warp_engines.cuh says what an engine does.
#pragma once

#include "attention/kernels/warp_engines.cuh"
#include "ops/kernels/wgmma_step.cuh"
#include "runtime/kernels/named_barrier.cuh"
#include "runtime/kernels/warpgroup.cuh"

namespace samebits::detail::attention {

template <class T>
struct WgmmaEngine {
  using Factors = HalfFactors<T>;
  static constexpr int kTeamWarps = kWarpgroupThreads / kWarpSize;

  // A block starts with the same registers for each thread, and its copiers give most of theirs
  // away.
  template <Tile kTile>
  static constexpr int kAtLaunch = (64 << 10) / (kTile.threads() * kTile.blocks) / 8 * 8;
  template <Tile kTile>
  static constexpr int kOfCopier = kTile.warps > 8 ? 32 : 40;

  template <Tile kTile>
  static __device__ __forceinline__ void become_copier() {
    if constexpr (kAtLaunch<kTile> < 256) give_registers<kOfCopier<kTile>>();
  }
  template <Tile kTile>
  static __device__ __forceinline__ void become_worker() {
    constexpr int kSpare = (kAtLaunch<kTile> - kOfCopier<kTile>)*kTeamWarps / kTile.warps;
    if constexpr (kAtLaunch<kTile> < 256) take_registers<kAtLaunch<kTile> + kSpare / 8 * 8>();
  }

  static __device__ __forceinline__ void see_copies() { publish_shared_writes(); }

  template <class... Registers>
  static __device__ __forceinline__ void settle(Registers&... registers) {
    (pin_all(registers), ...);
  }
  template <class... Registers>
  static __device__ __forceinline__ void begin(Registers&... registers) {
    settle(registers...);
    begin_steps();
  }
  template <class... Registers>
  static __device__ __forceinline__ void end(Registers&... registers) {
    end_steps();
    wait_for_steps(registers...);
  }
  static __device__ __forceinline__ bool any_in_team(bool condition) {
    return NamedBarrier<kWarpgroupThreads>{kFirstVoteBarrier +
                                           static_cast<int>(threadIdx.x) / kWarpgroupThreads}
        .any(condition);
  }

  template <class Held, class Streamed, int N>
  static __device__ __forceinline__ void multiply(float (&products)[N], Held held, int warp,
                                                  Streamed lines) {
    const uint32_t a =
        packs(held.data) + warp / kTeamWarps * (kWgmmaRows * Held::kLineBytes / kPackBytes);
#pragma unroll
    for (int k = 0; k < Held::kWidth; k += kChainStep) {
      wgmma_step<T, Streamed::kCount, true, true>(
          products, box_descriptor<Held::kLineBytes>(a + Held::offset(0, k) / kPackBytes, 0),
          box_descriptor<Streamed::kLineBytes>(
              packs(lines.data) + Streamed::offset(0, k) / kPackBytes, 0),
          k > 0);
    }
  }

  template <class Streamed, int N>
  static __device__ __forceinline__ void accumulate(float (&totals)[N], const Factors& factors,
                                                    Streamed lines, int step) {
    const uint32_t b = packs(lines.data) + Streamed::offset(step * kChainStep, 0) / kPackBytes;
    wgmma_step_from_registers<T, Streamed::kWidth, false>(
        totals, factors.pairs,
        box_descriptor<Streamed::kLineBytes>(b, Streamed::kBoxBytes / kPackBytes));
  }

  /// The ones are two boxes of eight lines of one pack.
  static __device__ __forceinline__ void sum(float (&sums)[4], const Factors& factors,
                                             const char* ones) {
    wgmma_step_from_registers<T, 8, true>(sums, factors.pairs,
                                          box_descriptor<kPackBytes>(packs(ones), 8));
  }

 private:
  static __device__ __forceinline__ uint32_t packs(const char* shared) {
    return shared_address(shared) % (1 << 18) / kPackBytes;
  }

  template <int N>
  static __device__ __forceinline__ void pin_all(float (&totals)[N]) {
    pin(totals);
  }
  template <int N>
  static __device__ __forceinline__ void pin_all(Factors (&steps)[N]) {
#pragma unroll
    for (Factors& factors : steps) pin(factors.pairs);
  }
};

}  // namespace samebits::detail::attention
