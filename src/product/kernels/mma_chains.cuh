// The chains of 16-bit operands on tensor cores, by mma.sync. A worker is a warp.
#pragma once

#include "ops/kernels/mma_step.cuh"
#include "product/kernels/stage_copier.cuh"

namespace samebits::detail::cuda {

/// Loads 8 x 8 blocks of an operand, with each lane giving the address of one line of one block.
template <class Staged, int N>
__device__ __forceinline__ void load_blocks(uint32_t (&to)[N], const char* stage, int edge, int k) {
  const int line = threadIdx.x % 8;
  const uint32_t from = shared_address(stage) + (Staged::kAlongK ? Staged::offset(edge + line, k)
                                                                 : Staged::offset(edge, k + line));
  load_matrices<!Staged::kAlongK>(to, from);
}

template <class T, ProductTile Tile, bool AAlongK, bool BAlongK, bool InHalves>
class MmaChains {
  static constexpr int kDown = Tile.worker_rows / 16, kAcross = Tile.worker_columns / 8;
  static constexpr int kAcrossAtOnce = kAcross % 2 == 0 ? 2 : 1;

 public:
  using Value = float;
  using A = StagedOperand<T, Tile.rows, Tile.depth, AAlongK>;
  using B = StagedOperand<T, Tile.columns, Tile.depth, BAlongK>;
  static constexpr ProductTile kTile = Tile;
  static constexpr int kThreads = Tile.workers() * kWarpSize;
  static constexpr int kCount = 4 * kDown * kAcross, kRun = 2, kToNextRow = 2, kStep = kChainStep;
  static constexpr bool kUnrolls = true;

  float totals[kCount];

  // Of each 16 x 8 outputs, a lane holds two neighbours, and the two that lie eight rows below.
  __device__ int row() const { return first_row() + lane() / 4; }
  __device__ int column() const { return first_column() + lane() % 4 * 2; }
  static __device__ int down(int i) { return i / 4 / kAcross * 16 + i / 2 % 2 * 8; }
  static __device__ int across(int i) { return i / 4 % kAcross * 8 + i % 2; }

  __device__ __forceinline__ void extend(const char* a, const char* b, int k) {
    // The blocks of `a` go down first, and those of `b` along k first.
    const int low = lane() / 8 % 2 * 8, high = lane() / 16 * 8;
    uint32_t of_a[kDown][4];
#pragma unroll
    for (int i = 0; i < kDown; ++i)
      load_blocks<A>(of_a[i], a, first_row() + 16 * i + low, k + high);
#pragma unroll
    for (int j = 0; j < kAcross; j += kAcrossAtOnce) {
      uint32_t of_b[2 * kAcrossAtOnce];
      load_blocks<B>(of_b, b, first_column() + 8 * j + (kAcrossAtOnce - 1) * high, k + low);
#pragma unroll
      for (int next = 0; next < kAcrossAtOnce; ++next) {
#pragma unroll
        for (int i = 0; i < kDown; ++i)
          mma_step<T, InHalves>(totals + 4 * (i * kAcross + j + next), of_a[i], of_b + 2 * next);
      }
    }
  }

 private:
  static constexpr int kWorkersAcross = Tile.workers_across();
  static __device__ int lane() { return threadIdx.x % kWarpSize; }
  static __device__ int first_row() {
    return threadIdx.x / kWarpSize / kWorkersAcross * Tile.worker_rows;
  }
  static __device__ int first_column() {
    return threadIdx.x / kWarpSize % kWorkersAcross * Tile.worker_columns;
  }
};

}  // namespace samebits::detail::cuda
