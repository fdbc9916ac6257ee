// What the three large kernels share: the split into copiers and workers, and the ring between
// them.
#pragma once

#include "attention/kernels/ring.cuh"
#include "attention/kernels/warp_engines.cuh"
#include "runtime/kernels/named_barrier.cuh"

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
  using Engine = typename V::Engine;
  static constexpr int kNotesAt = V::kLayout.notes_at, kSecondAt = V::kLayout.second_held_at,
                       kOnesAt = V::kLayout.ones_at;
  static constexpr int kTeams = V::kWarps / Engine::kTeamWarps,
                       kTeamThreads = Engine::kTeamWarps * kWarpSize;
  static constexpr bool kTakesTurns =
      Engine::kTeamWarps > 1 && kTeams > 1 && V::kTile.takes_turns != 0;

 public:
  // After a shuffle the compiler keeps a value in a register that the whole warp shares.
  __device__ explicit Block(char* memory)
      : memory_(memory),
        warp_(__shfl_sync(kAllLanes, threadIdx.x / kWarpSize, 0)),
        slots_(memory),
        held_sets_(memory) {
    if (threadIdx.x == 0) {
      slots_.initialize(V::kWarps);
      held_sets_.initialize(V::kWarps);
    }
    if constexpr (kIsHalf<typename V::T> && V::kPass == Pass::forward) {
      if (threadIdx.x < SharedLayout::kOnesBytes / 4)
        reinterpret_cast<uint32_t*>(ones())[threadIdx.x] = Engine::Factors::kOnes;
    }
    __syncthreads();
  }

  /// A `Job` is made from (args, block, task), and has the methods `copy` and `work`.
  template <class Job>
  __device__ __forceinline__ void run(const Args& args) {
    const auto for_each_task = [&](auto take) {
      begin_pass(Sync::first);
      const uint32_t count = args.tasks.count();
#pragma unroll 1
      for (uint32_t number = blockIdx.x; number < count; number += gridDim.x) {
        take(Job(args, *this, args.tasks.task(number)));
        if (V::kTile.held_sets == 1) break;
      }
    };
    if (warp_ >= V::kWarps) {
      Engine::template become_copier<V::kTile>();
      for_each_task([&](Job job) {
        held_ = held_sets_.next_empty();
        job.copy();
      });
      commit_copies();
      wait_for_copies();
    } else {
      Engine::template become_worker<V::kTile>();
      if (team() == kTeams - 1) end_turn();
      for_each_task([&](Job job) {
        held_ = held_sets_.next_full();
        job.work();
        held_.release();
      });
      if (team() == 0) begin_turn();
    }
  }

  __device__ int warp() const { return warp_; }
  __device__ int first_row_of_team() const { return team() * V::kTeamRows; }
  __device__ typename V::HeldHeads held_heads() const { return {held_.data}; }
  __device__ typename V::HeldValues held_values() const { return {held_.data + kSecondAt}; }
  __device__ int held_set() const { return held_.number; }
  __device__ char* ones() const { return memory_ + kOnesAt; }
  __device__ char* notes() const { return memory_ + kNotesAt; }
  /// Counts the pairs of slots of all tasks, modulo `Count`.
  template <int Count>
  __device__ int next_pair() {
    pair_ = pair_ == Count - 1 ? 0 : pair_ + 1;
    return pair_;
  }

  /// For copiers, once they have filled the held arrays.
  __device__ __forceinline__ void publish_held() const { held_.full.arrive_after_writes(); }

  /// For copiers.
  template <class Fill>
  __device__ __forceinline__ void fill_slot(Fill fill) {
    const Slot slot = slots_.next_empty();
    fill(slot.data);
    slot.full.arrive_after_writes();
  }

  /// For workers, who must release it.
  __device__ __forceinline__ Slot take_slot() {
    const Slot slot = slots_.next_full();
    Engine::see_copies();
    return slot;
  }

  /// A team takes one turn for each pair of slots, so that its arithmetic meets another's products.
  __device__ __forceinline__ void begin_turn() const {
    if (kTakesTurns) turn_of(team()).wait();
  }
  __device__ __forceinline__ void end_turn() const {
    if (kTakesTurns) turn_of(team() == kTeams - 1 ? 0 : team() + 1).arrive();
  }

  /// For a team that has nothing to do with a pair of slots.
  __device__ __forceinline__ void pass_over_slots() {
    slots_.next_full().release();
    slots_.next_full().release();
    begin_turn();
    end_turn();
  }

 private:
  __device__ int team() const { return warp_ / Engine::kTeamWarps; }
  static __device__ NamedBarrier<2 * kTeamThreads> turn_of(int team) {
    return {kFirstTurnBarrier + team};
  }

  char* memory_;
  int warp_, pair_ = 0;
  Ring<V::kSlots, V::kLayout.slots_at, V::kLayout.slot_bytes, V::kLayout.barriers_at> slots_;
  Ring<V::kTile.held_sets, 0, V::kLayout.held_bytes,
       V::kLayout.barriers_at + 2 * V::kSlots * Barrier::kBytes>
      held_sets_;
  Slot held_{};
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

template <template <class> class Job, class V>
__global__ __launch_bounds__(V::kTile.threads(), V::kTile.blocks) void attention_pass(
    const __grid_constant__ Args args) {
  // The swizzle repeats after this many bytes.
  extern __shared__ __align__(1024) char shared_memory[];
  Block<V>(shared_memory).template run<Job<V>>(args);
}

}  // namespace samebits::detail::attention
