// The product kernel for aligned 16-bit operands on Hopper. One thread keeps a ring of stages full
// with TMA, and warpgroups extend their chains from it with wgmma. A block takes many tasks, so the
// next one's operands arrive while it writes the results of the last.
#pragma once

#include "ops/kernels/wgmma_step.cuh"
#include "product/kernels/tasks.cuh"
#include "runtime/kernels/async_copy.cuh"
#include "runtime/kernels/tensor_copy.cuh"

namespace samebits::detail::cuda {

/// One operand's part of a stage, as boxes. `Sharers` blocks need the same part, so each copies a
/// share of the lines of every box to all of them.
template <int Edge, int Depth, bool AlongK, int Sharers>
struct BoxedOperand {
  static constexpr bool kAlongK = AlongK;
  static constexpr int kBytes = Edge * Depth * 2;
  static constexpr int kLineBytes = operand_box(Edge, Depth, AlongK).line_bytes;
  static constexpr int kLines = operand_box(Edge, Depth, AlongK).lines;
  static constexpr int kBoxBytes = kLineBytes * kLines, kLineLength = kLineBytes / 2;

  /// How many boxes a stage needs if `left` positions of k are left.
  static __device__ int boxes_for(int left) {
    return AlongK ? min(ceil_div(left, kLineLength), kBytes / kBoxBytes) : kBytes / kBoxBytes;
  }

  /// Starts this block's `share` of the boxes, for the blocks whose bits are set in `sharers`.
  template <class Place>
  static __device__ __forceinline__ void load(Place place, int edge, int k, int boxes, uint32_t to,
                                              Barrier full, int share, int sharers) {
    const int first_line = share * (kLines / Sharers);
    place.at[1] = (AlongK ? edge : k) + first_line;
#pragma unroll
    for (int box = 0; box < kBytes / kBoxBytes; ++box) {
      if (box > 0 && box >= boxes) break;
      place.at[0] = (AlongK ? k : edge) + box * kLineLength;
      const uint32_t address = to + box * kBoxBytes + first_line * kLineBytes;
      Sharers == 1 ? place.load(address, full) : place.load(address, full, sharers);
    }
  }

  static __device__ __forceinline__ uint32_t offset(uint32_t edge, uint32_t k) {
    const uint32_t along = AlongK ? k : edge, line = AlongK ? edge : k;
    return along / kLineLength * kBoxBytes + line * kLineBytes + along % kLineLength * 2;
  }

  /// A distance of 0 repeats a single box, where that is narrower than the instruction.
  static __device__ __forceinline__ uint64_t descriptor(uint32_t address_in_packs) {
    constexpr uint32_t kToNextBox = AlongK || kBytes == kBoxBytes ? 0 : kBoxBytes / kPackBytes;
    return box_descriptor<kLineBytes>(address_in_packs, kToNextBox);
  }
};

template <class T, ProductTile Tile, bool AAlongK, bool BAlongK>
class WgmmaChains {
 public:
  using Value = float;
  using A = BoxedOperand<Tile.rows, Tile.depth, AAlongK, Tile.cluster_columns>;
  using B = BoxedOperand<Tile.columns, Tile.depth, BAlongK, Tile.cluster_rows>;
  static constexpr ProductTile kTile = Tile;
  static constexpr int kThreads = Tile.workers() * kWarpgroupThreads;
  /// The totals that a thread has of one instruction.
  static constexpr int kOfStep = Tile.columns / 2;
  static constexpr int kCount = Tile.worker_rows / kWgmmaRows * kOfStep, kRun = 2, kToNextRow = 2;

  float totals[kCount];

  __device__ explicit WgmmaChains(uint32_t warp) : warp_(warp) {}

  // Of each 16 x 8 outputs, a lane holds two neighbours, and the two that lie eight rows below.
  __device__ int row_of_warp() const { return first_row() + warp_ % 4 * kWarpRows; }
  __device__ int row() const { return row_of_warp() + threadIdx.x % kWarpSize / 4; }
  __device__ int column() const { return threadIdx.x % 4 * 2; }
  static __device__ int down(int i) { return i / kOfStep * kWgmmaRows + i / 2 % 2 * 8; }
  static __device__ int across(int i) { return i % kOfStep / 4 * 8 + i % 2; }

  /// Starts the step at the position `k` of a stage.
  __device__ __forceinline__ void extend(uint32_t stage, int k, bool continues) {
    // A descriptor holds the address within the block's own shared memory.
    const uint32_t packs = stage % (1 << 18) / kPackBytes;
    const uint32_t a = packs + A::offset(first_row(), 0) / kPackBytes;
#pragma unroll
    for (int i = 0; i < kCount / kOfStep; ++i) {
      wgmma_step<T, Tile.columns, AAlongK, BAlongK>(
          totals + i * kOfStep, A::descriptor(a + A::offset(i * kWgmmaRows, k) / kPackBytes),
          B::descriptor(packs + (A::kBytes + B::offset(0, k)) / kPackBytes), continues);
    }
  }

 private:
  __device__ int first_row() const { return warp_ / 4 * Tile.worker_rows; }

  uint32_t warp_;
};

/// One thread's way round the stages. A stage is `full` once its boxes have arrived, and `empty`
/// once every warp of the cluster has read it.
template <int Stages, WgmmaMemory Memory>
struct StageRing {
  uint32_t base;
  uint32_t stage = 0, parity = 0;

  __device__ uint32_t data() const { return base + stage * Memory.stage_bytes; }
  __device__ Barrier full() const { return {base + Memory.barriers_at + stage * Barrier::kBytes}; }
  __device__ Barrier empty() const { return {full().address + Stages * Barrier::kBytes}; }
  __device__ void advance() {
    parity ^= stage == Stages - 1;
    stage = stage == Stages - 1 ? 0 : stage + 1;
  }
};

/// The tensor maps have the rank 2 for a single matrix. Each warp passes its results to TMA through
/// `ResultBoxes` boxes. With none, it stores them from its registers.
template <class Chains, int Rank, int ResultBoxes, bool SeveralLeaves, class Results>
class WgmmaBlock {
  using A = typename Chains::A;
  using B = typename Chains::B;
  static constexpr ProductTile kTile = Chains::kTile;
  static constexpr WgmmaMemory kMemory{kTile, ResultBoxes};
  static constexpr int kDepth = kTile.depth, kCluster = kTile.cluster_blocks();
  static constexpr int kWarps = Chains::kThreads / kWarpSize;

 public:
  __device__ WgmmaBlock(const WgmmaArgs& args, uint32_t memory)
      : args_(args),
        // After a shuffle the compiler keeps a value in a register that the whole warp shares.
        ring_{__shfl_sync(kAllLanes, memory, 0)},
        warp_(__shfl_sync(kAllLanes, threadIdx.x / kWarpSize, 0)),
        down_(blockIdx.x % kTile.cluster_rows),
        across_(blockIdx.x % kCluster / kTile.cluster_rows) {}

  __device__ __forceinline__ void run() {
    if (threadIdx.x < kTile.stages) {
      const decltype(ring_) own{ring_.base, threadIdx.x};
      own.full().initialize(1);
      own.empty().initialize(kWarps * kCluster);
      publish_barriers();
    }
    if (warp_ == kWarps && is_elected()) {
      prefetch_map(args_.a);
      prefetch_map(args_.b);
      if (ResultBoxes > 0) prefetch_map(args_.out);
    }
    synchronize();
    begin_pass(Sync::first);
    if (warp_ < kWarps) {
      for_each_task([&](const ProductTask& task) { multiply(task); });
      if (ResultBoxes > 0 && is_elected()) wait_for_stores<0>();
    } else if (is_elected()) {
      for_each_task([&](const ProductTask& task) { fill_stages(task); });
    }
    // A block's barriers must outlive the arrivals of the others.
    if (kCluster > 1) synchronize();
  }

 private:
  static __device__ __forceinline__ void synchronize() {
    __syncwarp();
    if constexpr (kCluster > 1) {
      __cluster_barrier_arrive_relaxed();
      __cluster_barrier_wait();
    } else {
      __syncthreads();
    }
  }

  template <class Work>
  __device__ __forceinline__ void for_each_task(Work work) const {
    const auto place = [&](int64_t& row, int64_t& column) {
      row = min(static_cast<int>(row + down_ * kTile.rows), args_.last_row);
      column = min(static_cast<int>(column + across_ * kTile.columns), args_.last_column);
    };
    const uint32_t tasks = args_.product.order.tasks;
    for (uint32_t number = blockIdx.x / kCluster; number < tasks; number += gridDim.x / kCluster)
      work(task_at<kTile>(args_.product, number, place));
  }

  // `moves` is null for the result, which is never broadcast.
  __device__ __forceinline__ BoxPlace<Rank> matrix_of(const TensorMap& map, const int* moves,
                                                      uint32_t batch) const {
    BoxPlace<Rank> place{&map};
#pragma unroll
    for (int axis = 0; axis < Rank - 2; ++axis)
      place.at[2 + axis] = args_.batch_extents[axis].divide(batch) * (moves ? moves[axis] : 1);
    return place;
  }

  __device__ __forceinline__ void fill_stages(const ProductTask& task) {
    const auto a = matrix_of(args_.a, args_.a_moves, task.batch);
    const auto b = matrix_of(args_.b, args_.b_moves, task.batch);
    // The blocks of a cluster are numbered down its columns.
    constexpr int kFirstColumn = (1 << kTile.cluster_rows) - 1;
    constexpr int kFirstRow = ((1 << kCluster) - 1) / kFirstColumn;
    for_each_leaf<SeveralLeaves>(args_.product, task, [&](int first, int length) {
#pragma unroll 1
      for (int k = first, end = first + length; k < end; k += kDepth, ring_.advance()) {
        const int of_a = A::boxes_for(end - k), of_b = B::boxes_for(end - k);
        ring_.empty().wait(ring_.parity ^ 1);
        ring_.full().arrive_expecting(of_a * args_.a_box_bytes + of_b * args_.b_box_bytes);
        B::load(b, task.column, k, of_b, ring_.data() + A::kBytes, ring_.full(), down_,
                kFirstColumn << across_ * kTile.cluster_rows);
        A::load(a, task.row, k, of_a, ring_.data(), ring_.full(), across_, kFirstRow << down_);
      }
    });
  }

  __device__ __forceinline__ void multiply(const ProductTask& task) {
    Results::prefetch(args_.product, task);
    Chains chains(warp_);
    fold_leaves<SeveralLeaves, Chains::kThreads>(args_.product, task, chains.totals,
                                                 [&](int, int length) { chain(chains, length); });
    Results::finish(args_.product, task, chains);
    if constexpr (ResultBoxes > 0) {
      write_in_boxes(task, chains);
    } else {
      Results::write(args_.product, task, chains);
    }
  }

  // A stage's steps are queued before the previous stage's have ended, so wgmma never idles.
  __device__ __forceinline__ void chain(Chains& chains, int length) {
    Barrier previous{};
    int first = 0;
    const auto take_stage = [&](auto steps) {
      ring_.full().wait(ring_.parity);
      steps();
      if (first > 0) release(previous);
      previous = ring_.empty();
      ring_.advance();
    };
#pragma unroll 1
    for (; first + kDepth <= length; first += kDepth) {
      take_stage([&] {
        begin_steps();
#pragma unroll
        for (int k = 0; k < kDepth; k += kChainStep) chains.extend(ring_.data(), k, first + k > 0);
        end_steps();
      });
    }
    // The rest of the last stage may belong to the next leaf.
    if (first < length) {
      take_stage([&] {
#pragma unroll 1
        for (int k = 0; first + k < length; k += kChainStep) {
          begin_steps();
          chains.extend(ring_.data(), k, first + k > 0);
          end_steps();
        }
      });
    }
    wait_for_steps(chains.totals);
    release(previous);
  }

  static __device__ __forceinline__ void release(Barrier empty) {
    const int lane = threadIdx.x % kWarpSize;
    if (lane >= kCluster) return;
    kCluster == 1 ? empty.arrive() : empty.arrive_in(lane);
  }

  __device__ __forceinline__ void write_in_boxes(const ProductTask& task, const Chains& chains) {
    constexpr Box kBox = result_box(kTile);
    constexpr int kInBox = kBox.line_bytes / 4;  // of each thread's totals
    const int lane = threadIdx.x % kWarpSize;
    auto place = matrix_of(args_.out, nullptr, task.batch);
#pragma unroll
    for (int first = 0; first < Chains::kCount; first += kInBox) {
      const uint32_t box =
          ring_.base + kMemory.results_at + (warp_ * ResultBoxes + next_box_) * kBox.bytes();
      next_box_ = next_box_ == ResultBoxes - 1 ? 0 : next_box_ + 1;
      if (is_elected()) wait_for_stores<ResultBoxes - 1>();
      __syncwarp();
      // Eight totals of each lane make 16 x 16 outputs. Each lane names half a row of those.
#pragma unroll
      for (int i = 0; i < kInBox; i += 8) {
        float eight[8];
#pragma unroll
        for (int j = 0; j < 8; ++j) eight[j] = chains.totals[first + i + j];
        const auto pairs = bit_cast<Pack<uint32_t, 4>>(to_results<typename Results::Out>(eight));
        const int offset = lane % 16 * kBox.line_bytes + (i / 4 + lane / 16) * kPackBytes;
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                         box + kBox.swizzled(offset)),
                     "r"(pairs.at[0]), "r"(pairs.at[1]), "r"(pairs.at[2]), "r"(pairs.at[3])
                     : "memory");
      }
      publish_shared_writes();
      __syncwarp();
      place.at[0] = task.column + Chains::across(first);
      place.at[1] = task.row + chains.row_of_warp() + Chains::down(first);
      if (is_elected()) place.store(box);
    }
  }

  const WgmmaArgs& args_;
  StageRing<kTile.stages, kMemory> ring_;
  uint32_t warp_, down_, across_, next_box_ = 0;
};

template <class Chains, int Rank, int ResultBoxes, bool SeveralLeaves, class Results>
__global__ __launch_bounds__(Chains::kThreads + kWarpSize, Chains::kTile.blocks) void wgmma_product(
    const __grid_constant__ WgmmaArgs args) {
  // The swizzle repeats after this many bytes.
  extern __shared__ __align__(1024) char boxes[];
  WgmmaBlock<Chains, Rank, ResultBoxes, SeveralLeaves, Results>(args, shared_address(boxes)).run();
}

}  // namespace samebits::detail::cuda
