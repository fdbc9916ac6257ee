// Chains that each thread runs by itself: fused multiply-adds for float32 and float64, and portable
// steps for 16-bit operands.
#pragma once

#include "ops/kernels/portable_step.cuh"
#include "product/kernels/stage_copier.cuh"

namespace samebits::detail::cuda {

/// The `Count` rows or columns of one thread. The threads take turns along the edge, with a pack
/// each if the lines run that way, so that a warp's reads have no bank conflict.
template <class Staged, int Count>
struct ThreadEdge {
  using T = typename Staged::Element;
  static constexpr int kInPack = kPackBytes / sizeof(T);
  static constexpr int kRun = Staged::kAlongK ? 1 : Count < kInPack ? Count : kInPack;

  int thread;

  __device__ int first() const { return thread * kRun; }
  static __device__ int from_first(int i) {
    return i / kRun * (Staged::kEdge / Count) * kRun + i % kRun;
  }

  /// Reads `Depth` positions from `k` on.
  template <class Value, int Depth>
  __device__ __forceinline__ void read(Value (&values)[Count][Depth], const char* stage,
                                       int k) const {
    constexpr int kAlong = Staged::kAlongK ? kInPack : 1;
#pragma unroll
    for (int position = 0; position < Depth; position += kAlong) {
#pragma unroll
      for (int i = 0; i < Count; i += kRun) {
        const auto pack = *reinterpret_cast<const Pack<T, kAlong * kRun>*>(
            stage + Staged::offset(first(), k) + Staged::offset(from_first(i), position));
#pragma unroll
        for (int j = 0; j < kAlong * kRun; ++j)
          values[i + j % kRun][position + j % kAlong] = Value(pack.at[j]);
      }
    }
  }
};

template <class T, ProductTile Tile, bool AAlongK, bool BAlongK>
class ThreadChains {
 public:
  using Value = std::conditional_t<kIsHalf<T>, float, T>;
  using A = StagedOperand<T, Tile.rows, Tile.depth, AAlongK>;
  using B = StagedOperand<T, Tile.columns, Tile.depth, BAlongK>;

 private:
  static constexpr int kRows = Tile.worker_rows, kColumns = Tile.worker_columns;
  using Rows = ThreadEdge<A, kRows>;
  using Columns = ThreadEdge<B, kColumns>;

 public:
  static constexpr ProductTile kTile = Tile;
  static constexpr int kThreads = Tile.workers();
  static constexpr int kCount = kRows * kColumns, kRun = Columns::kRun, kToNextRow = kColumns;
  static constexpr int kStep = kIsHalf<T> ? kChainStep : Rows::kInPack;
  static constexpr bool kUnrolls = !kIsHalf<T>;

  Value totals[kCount];

  /// A warp's lanes form a rectangle, four high if the tile allows. Each four neighbours form a
  /// square, since shared memory serves a pack in half the time if lanes ask for it in pairs.
  __device__ ThreadChains() {
    constexpr int kDown = Tile.workers_down(), kAcross = Tile.workers_across();
    constexpr int kWanted = kDown < 4 ? kWarpSize / kDown : 8;
    constexpr int kLanesAcross = kAcross < kWanted ? kAcross : kWanted;
    constexpr int kSide = kDown > 1 && kAcross > 1 ? 2 : 1;
    const uint32_t lane = threadIdx.x % kWarpSize, warp = threadIdx.x / kWarpSize;
    const uint32_t square = lane / (kSide * kSide);
    columns_.thread = warp % (kAcross / kLanesAcross) * kLanesAcross +
                      square % (kLanesAcross / kSide) * kSide + lane % kSide;
    rows_.thread = warp / (kAcross / kLanesAcross) * (kWarpSize / kLanesAcross) +
                   square / (kLanesAcross / kSide) * kSide + lane / kSide % kSide;
  }

  __device__ int row() const { return rows_.first(); }
  __device__ int column() const { return columns_.first(); }
  static __device__ int down(int i) { return Rows::from_first(i / kColumns); }
  static __device__ int across(int i) { return Columns::from_first(i % kColumns); }

  __device__ __forceinline__ void extend(const char* a, const char* b, int k) {
    std::conditional_t<kIsHalf<T>, Factor, T> of_a[kRows][kStep], of_b[kColumns][kStep];
    rows_.read(of_a, a, k);
    columns_.read(of_b, b, k);
    if constexpr (kIsHalf<T>) {
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        totals[i] = portable_step(of_a[i / kColumns], of_b[i % kColumns], totals[i]);
    } else {
#pragma unroll
      for (int step = 0; step < kStep; ++step) {
#pragma unroll
        for (int i = 0; i < kCount; ++i)
          totals[i] = std::fma(of_a[i / kColumns][step], of_b[i % kColumns][step], totals[i]);
      }
    }
  }

 private:
  Rows rows_;
  Columns columns_;
};

}  // namespace samebits::detail::cuda
