// What the three large kernels share: the split into copiers and workers, and the ring between
// them.
#pragma once

#include "attention/kernels/warp_engines.cuh"
#include "runtime/kernels/barrier.cuh"

namespace samebits::detail::attention {

/// All that a kernel is compiled for. `MaskEntry` is void without a mask.
template <class Element, class TheEngine, Tile TheTile, Pass ThePass, class TheMaskEntry,
          bool MaskIsAligned, bool ResultsArePacked>
struct Variant {
  using T = Element;
  using Engine = TheEngine;
  using MaskEntry = TheMaskEntry;
  static constexpr Tile kTile = TheTile;
  static constexpr Pass kPass = ThePass;
  static constexpr SharedLayout kLayout{TheTile, ThePass, sizeof(T)};
  static constexpr bool kHasMask = !std::is_void_v<MaskEntry>, kIsPacked = ResultsArePacked;
  static constexpr int kRows = TheTile.rows(), kLines = TheTile.lines, kSteps = TheTile.steps();
  static constexpr int kHeadWidth = TheTile.head_width, kValueWidth = TheTile.value_width;
  static constexpr int kWarps = TheTile.warps, kSlots = TheTile.slots;
  static constexpr int kTeamRows = Engine::kTeamWarps * kWarpRows;
  /// A lane's products with one slot.
  static constexpr int kProducts = kLines / 2;

  // Queries and keys are as wide as a head, and values and the result's gradient as a value.
  using HeldHeads = SharedLines<T, kRows, kHeadWidth>;
  using HeldValues = SharedLines<T, kRows, kValueWidth>;
  using StreamedHeads = SharedLines<T, kLines, kHeadWidth>;
  using StreamedValues = SharedLines<T, kLines, kValueWidth>;

  static __device__ __forceinline__ float bias_at(const char* entry) {
    return bias_of(load<MaskEntry, MaskIsAligned>(entry));
  }
};

template <class V>
class Block {
  static constexpr int kSlotBytes = V::kLayout.slot_bytes, kSlotsAt = V::kLayout.slots_at;
  static constexpr int kBarriersAt = V::kLayout.barriers_at, kNotesAt = V::kLayout.notes_at;
  static constexpr int kSecondAt = V::kLayout.second_held_at, kOnesAt = V::kLayout.ones_at;

 public:
  /// A slot is full once all copiers have filled it, and empty once all workers have read it.
  struct Slot {
    char* data;
    Barrier full, empty;

    __device__ __forceinline__ void release() const {
      __syncwarp();
      if (lane() == 0) empty.arrive();
    }
  };

  // After a shuffle the compiler keeps a value in a register that the whole warp shares.
  __device__ explicit Block(char* memory)
      : memory_(memory), warp_(__shfl_sync(kAllLanes, threadIdx.x / kWarpSize, 0)) {
    if (threadIdx.x <= 2 * V::kSlots)
      barrier(threadIdx.x).initialize(threadIdx.x <= V::kSlots ? kCopiers : V::kWarps);
    if constexpr (kIsHalf<typename V::T> && V::kPass == Pass::forward) {
      if (threadIdx.x < SharedLayout::kOnesBytes / 4)
        reinterpret_cast<uint32_t*>(ones())[threadIdx.x] = V::Engine::Factors::kOnes;
    }
    begin_pass(Sync::first);
  }

  /// What threads have written to shared memory before this call, all can read.
  template <class Copy, class Work>
  __device__ __forceinline__ void run(Copy copy, Work work) {
    __syncthreads();
    if (warp_ >= V::kWarps) {
      V::Engine::template become_copier<V::kTile>();
      copy();
      commit_copies();
      wait_for_copies();
    } else {
      V::Engine::template become_worker<V::kTile>();
      barrier(V::kSlots).wait(0);
      work();
    }
  }

  __device__ int warp() const { return warp_; }
  __device__ int first_row_of_team() const { return warp_ / V::Engine::kTeamWarps * V::kTeamRows; }
  __device__ typename V::HeldHeads held_heads() const { return {memory_}; }
  __device__ typename V::HeldValues held_values() const { return {memory_ + kSecondAt}; }
  __device__ char* ones() const { return memory_ + kOnesAt; }
  __device__ char* notes() const { return memory_ + kNotesAt; }

  /// For copiers, once they have filled the held arrays.
  __device__ __forceinline__ void publish_held() const {
    barrier(V::kSlots).arrive_after_copies_and_stores();
  }

  /// For copiers. `fill(data)` returns whether it has only started asynchronous copies.
  template <class Fill>
  __device__ __forceinline__ void fill_slot(Fill fill) {
    const Slot slot = current();
    slot.empty.wait(parity_ ^ 1);
    fill(slot.data) ? slot.full.arrive_after_copies() : slot.full.arrive_after_copies_and_stores();
    advance();
  }

  /// For workers, who must release it.
  __device__ __forceinline__ Slot take_slot() {
    const Slot slot = current();
    slot.full.wait(parity_);
    V::Engine::see_copies();
    advance();
    return slot;
  }

  /// For a team that has nothing to do with a pair of slots.
  __device__ __forceinline__ void pass_over_slots() {
    take_slot().release();
    take_slot().release();
  }

 private:
  // Those that say "full" come first, then that of the held arrays, then those that say "empty".
  __device__ Barrier barrier(uint32_t number) const {
    return {shared_address(memory_) + kBarriersAt + number * Barrier::kBytes};
  }
  __device__ Slot current() const {
    return {memory_ + kSlotsAt + slot_ * kSlotBytes, barrier(slot_),
            barrier(V::kSlots + 1 + slot_)};
  }
  __device__ void advance() {
    parity_ ^= slot_ == V::kSlots - 1;
    slot_ = slot_ == V::kSlots - 1 ? 0 : slot_ + 1;
  }

  char* memory_;
  int warp_;
  uint32_t slot_ = 0, parity_ = 0;
};

template <class Engine, int Steps>
__device__ __forceinline__ void round_steps(typename Engine::Factors (&factors)[Steps],
                                            const float* numbers) {
#pragma unroll
  for (int step = 0; step < Steps; ++step) factors[step].round(numbers + step * kInStep);
}

template <class Engine, int N, int Steps, class Streamed>
__device__ __forceinline__ void accumulate_steps(float (&totals)[N],
                                                 const typename Engine::Factors (&factors)[Steps],
                                                 Streamed lines, int first_step = 0) {
#pragma unroll
  for (int step = 0; step < Steps; ++step)
    Engine::accumulate(totals, factors[step], lines, first_step + step);
}

/// `Job` has the constructor (args, block), and the methods `copy` and `work`.
template <template <class> class Job, class V>
__global__ __launch_bounds__(V::kTile.threads(), V::kTile.blocks) void attention_pass(
    const __grid_constant__ Args args) {
  // The swizzle repeats after this many bytes.
  extern __shared__ __align__(1024) char shared_memory[];
  Block<V> block(shared_memory);
  Job<V> job(args, block);
  block.run([&] { job.copy(); }, [&] { job.work(); });
}

}  // namespace samebits::detail::attention
