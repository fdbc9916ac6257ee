// Block reductions in the contract's order. Header-only, C++17. docs/kernels.md is the manual.
//
// Each warp reduces and writes one slot, one barrier follows, and each warp folds the slots. All
// `Threads` threads make the same call, and all get the result. No barrier ends a call, so a
// scratch may be used again only after another barrier.
#pragma once

#include <cassert>

#include "samebits/warp.cuh"

namespace samebits {

/// The threads that take part. An integer converts to it: the whole block, of which that many
/// threads hold values.
struct Members {
  int valid = detail::kAllValid;
  int first = 0;
  int barrier = -1;  // the whole block's

  Members() = default;
  __device__ Members(int valid) : valid(valid) {}
};

/// The `Threads` threads from rank `first` on, which meet at the named barrier `barrier` (0 to 15;
/// __syncthreads uses 0). `first` starts a warp, and the part ends with a warp or with the block.
__device__ __forceinline__ Members block_part(int first, int barrier,
                                              int valid = detail::kAllValid) {
  assert(first >= 0 && first % 32 == 0 && "samebits: a part of a block must start a warp");
  assert(barrier >= 0 && barrier < 16 && "samebits: named barriers run from 0 to 15");
  Members members(valid);
  members.first = first;
  members.barrier = barrier & 15;
  return members;
}

namespace detail {

template <class T, int Count>
struct Slots {
  static constexpr int kBytes = Count * sizeof(Slot<T>);
  // Whole 16-byte packs, because the compiler loads three words as four.
  alignas(kBytes <= 8 ? 8 : 16) unsigned char bytes[kBytes <= 8 ? 8 : (kBytes + 15) / 16 * 16];

  template <class State>
  __device__ State* as() {
    static_assert(sizeof(State) == sizeof(Slot<T>));
    return reinterpret_cast<State*>(bytes);
  }
};
template <class T>
struct Slots<T, 0> {};

// A stride that divides the warp lets warps fold first. Otherwise their lanes are not subtrees.
__host__ __device__ constexpr bool warps_fold_first(int stride) {
  return is_pow2(stride) && stride < 32;
}

__device__ __forceinline__ int thread_rank() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}
__device__ __forceinline__ int block_threads() { return blockDim.x * blockDim.y * blockDim.z; }

template <int Threads>
class Block {
 public:
  static_assert(Threads >= 1 && Threads <= 1024, "samebits: Threads must be from 1 to 1024");
  static constexpr int kWarps = (Threads + 31) / 32;

  __device__ explicit Block(Members members)
      : rank(thread_rank() - members.first),
        valid_(min(members.valid, Threads)),
        barrier_(members.barrier) {
    assert((barrier_ >= 0 || block_threads() == Threads) &&
           "samebits: Threads is not the block's size");
    assert(members.first + Threads <= block_threads() &&
           "samebits: the part passes the block's end");
    assert(rank >= 0 && rank < Threads && "samebits: the calling thread is outside the part");
    assert((kWarps == 1 || Threads % 32 == 0 || members.first + Threads == block_threads()) &&
           "samebits: a part of several warps must end with a warp or with the block");
  }

  template <int Stride, class State, class Join, class Scratch>
  __device__ __forceinline__ State reduce(State value, Join join, Scratch& scratch) const {
    if constexpr (kWarps == 1) {
      return LastLanes::template reduce<Stride, true>(value, join, valid_);
    } else if constexpr (warps_fold_first(Stride)) {
      State* slots = scratch.template as<State>();
      value = reduce_warp<Stride>(value, join);
      if (lane() < Stride) slots[warp() * Stride + lane()] = value;
      sync();
      const int filled = valid_ / 32 * Stride + min(valid_ % 32, Stride);
      if constexpr (Join::has_redux && Stride == 1 && kWarps > kRun) {
        if (in_whole_warp()) {
          return join.redux(lane() < filled ? slots[lane()] : join.identity(), kAllLanes);
        }
      }
      if (in_whole_warp()) return fold_slots<kWarps, Stride, kRun>(slots, filled, join);
      return fold_column<kWarps, Stride>(slots, lane() % Stride, filled, join);
    } else {
      constexpr int kRows = (Threads + Stride - 1) / Stride;
      State* slots = scratch.template as<State>();
      slots[rank] = value;
      sync();
      if constexpr (Stride <= 16) {
        if (in_whole_warp()) {
          return detail::shuffle_from(fold_slots<kRows, Stride, 1>(slots, valid_, join),
                                      rank % Stride, kAllLanes);
        }
      }
      return fold_column<kRows, Stride>(slots, rank % Stride, valid_, join);
    }
  }

  template <class T, int N, class Join, class Scratch>
  __device__ __forceinline__ void reduce_batch(T (&values)[N], Join join, Scratch& scratch) const {
    using State = typename Join::State;
    if constexpr (kWarps == 1) {
      LastLanes::reduce_batch(values, join, valid_);
    } else {
      State* slots = scratch.template as<State>();
      write_batch(values, join, slots + warp() * N);
      sync();
      const int filled = (valid_ + 31) / 32 * N;
      if (in_whole_warp()) {
        return Lanes<32>::spread(values, fold_slots<kWarps, N, kRun>(slots, filled, join), join);
      }
#pragma unroll
      for (int i = 0; i < N; ++i) {
        values[i] = join.leave(fold_column<kWarps, N>(slots, i, filled, join));
      }
    }
  }

  const int rank;

 private:
  using LastLanes = Lanes<Threads - 32 * (kWarps - 1), true>;
  // The slots that a lane folds by itself.
  static constexpr int kRun = 4;

  __device__ int warp() const { return static_cast<unsigned>(rank) / 32; }
  __device__ int lane() const { return static_cast<unsigned>(rank) % 32; }
  __device__ bool in_whole_warp() const { return Threads % 32 == 0 || rank < Threads / 32 * 32; }
  __device__ int valid_in_warp() const { return valid_ == Threads ? 32 : valid_ - warp() * 32; }

  __device__ __forceinline__ void sync() const {
    if (barrier_ < 0) return __syncthreads();
    asm volatile("barrier.sync %0, %1;" ::"r"(barrier_), "n"(kWarps * 32) : "memory");
  }

  template <int Stride, class State, class Join>
  __device__ __forceinline__ State reduce_warp(State value, Join join) const {
    if (in_whole_warp()) return Lanes<32>::reduce<Stride, false>(value, join, valid_in_warp());
    return LastLanes::template reduce<Stride, false>(value, join, valid_in_warp());
  }

  template <class T, int N, class Join, class State>
  __device__ __forceinline__ void write_batch(const T (&values)[N], Join join, State* slots) const {
    if constexpr (Lanes<32>::kTransposes<N, Join>) {
      if (in_whole_warp() && (valid_in_warp() >= 32 || Join::padded)) {
        const State total = Lanes<32>::reduce_transposing(values, join, valid_in_warp());
        if (lane() < N) slots[lane()] = total;
        return;
      }
    }
    State totals[N];
#pragma unroll
    for (int i = 0; i < N; ++i) totals[i] = reduce_warp<1>(join.enter(values[i]), join);
    if (lane() != 0) return;
#pragma unroll
    for (int i = 0; i < N; ++i) slots[i] = totals[i];
  }

  // One column of the slots, by one thread: a last warp may be too short to share the work.
  template <int Rows, int Columns, class State, class Join>
  static __device__ __forceinline__ State fold_column(const State* slots, int column, int filled,
                                                      Join join) {
    if constexpr (Join::padded) {
      if (filled <= column) return join.identity();
    }
    const int rows = (filled - column + Columns - 1) / Columns;
    return fold_items<pow2_at_least(Rows), Columns>(slots + column, join, min(rows, Rows));
  }

  int valid_;
  int barrier_;
};

}  // namespace detail

/// Shared memory for `Batch` reductions of T at once: one slot a warp for each, and none for a
/// single warp.
template <class T, int Threads, int Batch = 1>
struct BlockScratch : detail::Slots<T, (Threads > 32 ? (Threads + 31) / 32 * Batch : 0)> {};

/// `Stride` slots a warp where Stride is 1, 2, 4, 8 or 16, and otherwise one a thread.
template <class T, int Threads, int Stride>
struct InterleavedScratch
    : detail::Slots<T, (Threads <= 32                      ? 0
                        : detail::warps_fold_first(Stride) ? (Threads + 31) / 32 * Stride
                                                           : Threads)> {};

/// The tree over thread rank, in which x runs fastest.
template <int Threads, class T, class Op, class Scratch,
          class = std::enable_if_t<!std::is_convertible_v<Scratch, Members>>>
__device__ __forceinline__ T block_reduce(T value, Op op, Scratch& scratch, Members members = {}) {
  static_assert(std::is_same_v<Scratch, BlockScratch<T, Threads>>,
                "samebits: the scratch must be a BlockScratch<T, Threads>");
  const auto join = detail::make_join<T>(op);
  return join.leave(
      detail::Block<Threads>(members).template reduce<1>(join.enter(value), join, scratch));
}

/// A single warp needs no scratch.
template <int Threads, class T, class Op>
__device__ __forceinline__ T block_reduce(T value, Op op, Members members = {}) {
  static_assert(Threads <= 32, "samebits: more than 32 threads need a BlockScratch");
  BlockScratch<T, Threads> none;
  return block_reduce<Threads>(value, op, none, members);
}

/// One sequence, of which thread t holds items N t to N t + N - 1. `members.valid` counts items.
template <int Threads, class T, int N, class Op, class Scratch>
__device__ __forceinline__ T block_reduce_items(const T (&items)[N], Op op, Scratch& scratch,
                                                Members members = {}) {
  static_assert(std::is_same_v<Scratch, BlockScratch<T, Threads>>,
                "samebits: the scratch must be a BlockScratch<T, Threads>");
  const auto join = detail::make_join<T>(op);
  const int valid = min(members.valid, Threads * N);
  members.valid = (valid + N - 1) / N;
  const detail::Block<Threads> block(members);
  const auto own = detail::fold_own(items, join, valid == Threads * N ? N : valid - block.rank * N);
  return join.leave(block.template reduce<1>(own, join, scratch));
}

/// N independent reductions, in place, which share their shuffles and the one barrier.
template <int Threads, class T, int N, class Op, class Scratch>
__device__ __forceinline__ void block_reduce_batch(T (&values)[N], Op op, Scratch& scratch,
                                                   Members members = {}) {
  static_assert(N <= 32, "samebits: a batch holds at most 32 values");
  static_assert(std::is_same_v<Scratch, BlockScratch<T, Threads, N>>,
                "samebits: the scratch must be a BlockScratch<T, Threads, N>");
  detail::Block<Threads>(members).reduce_batch(values, detail::make_join<T>(op), scratch);
}

/// One reduction for each value of rank % Stride. A thread gets its own.
template <int Threads, int Stride, class T, class Op, class Scratch>
__device__ __forceinline__ T block_reduce_interleaved(T value, Op op, Scratch& scratch,
                                                      Members members = {}) {
  static_assert(Stride >= 1 && Stride <= Threads, "samebits: Stride must be from 1 to Threads");
  static_assert(std::is_same_v<Scratch, InterleavedScratch<T, Threads, Stride>>,
                "samebits: the scratch must be an InterleavedScratch<T, Threads, Stride>");
  const auto join = detail::make_join<T>(op);
  return join.leave(
      detail::Block<Threads>(members).template reduce<Stride>(join.enter(value), join, scratch));
}

/// One slot for each warp of a cluster of up to `MaxBlocks` blocks.
template <class T, int Threads, int MaxBlocks = 16>
struct ClusterScratch : detail::Slots<T, (Threads + 31) / 32 * MaxBlocks> {};

/// The tree over block rank, then thread rank, on sm_90 and later. All threads of the cluster make
/// the same call. The scratch may be used again at once, and a block may exit at once.
template <int Threads, class T, class Op, int MaxBlocks>
__device__ __forceinline__ T
cluster_reduce(T value, [[maybe_unused]] Op op,
               [[maybe_unused]] ClusterScratch<T, Threads, MaxBlocks>& scratch) {
  static_assert(Threads % 32 == 0 && Threads >= 32 && Threads <= 1024,
                "samebits: the blocks of a cluster must be whole warps, or those are not subtrees");
  static_assert(MaxBlocks >= 1 && MaxBlocks <= 32, "samebits: MaxBlocks must be from 1 to 32");
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  constexpr int kWarps = Threads / 32;
  const auto join = detail::make_join<T>(op);
  using State = typename decltype(join)::State;
  State* slots = scratch.template as<State>();
  const int blocks = __clusterSizeInBlocks();
  const int rank = detail::Block<Threads>(Members{}).rank;
  assert(blocks <= MaxBlocks && "samebits: the cluster has more blocks than its scratch");

  // Another block's memory may be written once that block has started, and has read the last
  // call's.
  __cluster_barrier_arrive();
  const State total = detail::Lanes<32>::reduce<1, true>(join.enter(value), join, 32);
  __cluster_barrier_wait();
  if (rank % 32 < blocks) {
    State* slot = slots + __clusterRelativeBlockRank() * kWarps + rank / 32;
    *static_cast<State*>(__cluster_map_shared_rank(slot, rank % 32)) = total;
  }
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
  value = join.leave(detail::fold_slots<kWarps * MaxBlocks, 1, 1>(slots, kWarps * blocks, join));
#elif defined(__CUDA_ARCH__)
  static_assert(Threads < 0, "samebits: cluster_reduce needs sm_90 or later");
#endif
  return value;
}

}  // namespace samebits
