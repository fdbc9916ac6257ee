// Any strides, at speed. A block gathers inputs in the order that suits the memory, puts them into
// shared memory in the contract's order, and folds them from there. See
// reduce/strided/kernels/tiling.hpp.
#pragma once

#include "ops/kernels/loaders.cuh"
#include "ops/kernels/outputs.cuh"
#include "reduce/kernels/args.hpp"

namespace samebits::detail::cuda {

// A thread with fewer positions than a chunk copies its last one again, which costs less than
// masks.
template <class Op, class T>
__device__ __forceinline__ void gather_windows(const KernelArgs& args, const Team* teams, Seat seat,
                                               typename Op::Value* slots) {
  using Value = typename Op::Value;
  constexpr int kChunk = chunk_length(sizeof(Value));
  const Tiling& tiling = args.tiling;
  const Team& team = teams[min(seat.team, tiling.teams - 1)];
  const uint32_t first = team.window.origin + seat.lane_start + seat.place;
  const uint32_t count = seat.team < tiling.teams ? tiling.copied(team.window, seat, kChunk) : 0;

  if (count == 0) return;
  uint32_t offsets[kChunk];
  tiling.walk.offsets(first, count - 1, offsets);
  const uint32_t step = tiling.step.value() * sizeof(Value);
  auto slot = static_cast<uint32_t>(
      __cvta_generic_to_shared(slots + tiling.slot(seat.team, first - team.window.start)));
  const uint32_t last_slot = slot + (count - 1) * step;
  const T* row = reinterpret_cast<const T*>(args.source.data + team.read);
  T items[kChunk];
#pragma unroll
  for (int i = 0; i < kChunk; ++i) items[i] = row[static_cast<int>(offsets[i])];

#pragma unroll
  for (int i = 0; i < kChunk; ++i, slot = min(slot + step, last_slot)) {
    *static_cast<Value*>(__cvta_shared_to_generic(slot)) = convert<Value>(items[i]);
  }
}

// The tree over `Packs` packs of a chunk. Each lane reads them in an order of its own, which
// spreads the lanes over the banks: where `turn` has a level's bit set, the right half comes first.
template <class Op, bool Full, int Packs>
__device__ __forceinline__ typename Op::State fold_chunk(const typename Op::Value* chunk, int first,
                                                         int turn, int live, const Settings& how) {
  if constexpr (Packs > 1) {
    const auto a = fold_chunk<Op, Full, Packs / 2>(chunk, first, turn, live, how);
    const auto b = fold_chunk<Op, Full, Packs / 2>(chunk, first + Packs / 2, turn, live, how);
    if constexpr (Op::commutative) return Op::join(a, b);
    const bool turned = (turn & Packs / 2) != 0;
    return Op::join(select(turned, b, a), select(turned, a, b));
  } else {
    constexpr int kWidth = kPackBytes / sizeof(typename Op::Value);
    const int place = (first ^ turn) * kWidth;
    const auto pack = *reinterpret_cast<const Pack<typename Op::Value, kWidth>*>(chunk + place);
    const auto item = [&](int i) { return pack.at[i]; };
    return moved<Op>(fold_first<Op, kWidth>(item, 0, Full ? kWidth : live - place, how), place);
  }
}

template <class Op, class T>
__global__ __launch_bounds__(kTileThreads,
                             4) void fold_tiles(const __grid_constant__ KernelArgs args) {
  using Value = typename Op::Value;
  constexpr int kChunk = chunk_length(sizeof(Value));
  constexpr int kPacks = kChunk * sizeof(Value) / kPackBytes;
  extern __shared__ __align__(16) char shared[];

  const Tiling& tiling = args.tiling;
  Team* teams = reinterpret_cast<Team*>(shared);
  Value* slots = reinterpret_cast<Value*>(teams + tiling.teams);
  if (threadIdx.x < tiling.teams) {
    const int64_t team = int64_t{blockIdx.x} * tiling.teams + threadIdx.x;
    const Window window =
        team < args.packs ? tiling.window_at(args.reduced.offset(team), args.length) : Window{};
    teams[threadIdx.x] = {args.kept.offset(team), args.written.offset(team), window};
  }
  const Seat seat = tiling.seat(threadIdx.x);
  __syncthreads();
  begin_pass(args.sync);
  gather_windows<Op, T>(args, teams, seat, slots);
  __syncthreads();

  const uint32_t chunks = tiling.teams * tiling.chunks.value();
  const int subtree_lanes = (1 << tiling.subtree_bits) / kChunk;
#pragma unroll 1
  for (uint32_t index = threadIdx.x; __any_sync(kAllLanes, index < chunks); index += blockDim.x) {
    uint32_t team = min(index, chunks - 1);
    const uint32_t chunk = tiling.chunks.divide(team);
    const Window window = teams[team].window;
    const int live = index < chunks ? static_cast<int>(window.count - chunk * kChunk) : 0;
    const uint32_t position = window.start + chunk * kChunk;
    const Value* items = slots + tiling.slot(team, live > 0 ? chunk * kChunk : 0);
    const int turn = threadIdx.x % kPacks;
    auto state = __any_sync(kAllLanes, live > 0 && live < kChunk)
                     ? fold_chunk<Op, false, kPacks>(items, 0, turn, live, args.settings)
                     : fold_chunk<Op, true, kPacks>(items, 0, turn, live, args.settings);
    state = select(live > 0, state, Op::identity());
    state = fold_lanes(moved<Op>(state, position), subtree_lanes, Join<Op>{});
    if (live > 0 && (chunk & (subtree_lanes - 1)) == 0) {
      emit_at<Op, 1>(args, teams[team].written, position >> tiling.subtree_bits, {state});
    }
  }
}

}  // namespace samebits::detail::cuda
