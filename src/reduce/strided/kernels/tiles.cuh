// The kernel of the route `tiles`, for large inputs with any strides, such as the sum of a whole
// transposed 1001 x 1001 matrix.
//
// A block loads inputs in the memory's order, so that its loads coalesce, and stores them in shared
// memory in the contract's order. Then each thread folds a run of neighbouring positions, and
// shuffles join the runs into splits. tile_indexing.hpp explains windows and teams.
#pragma once

#include "ops/kernels/loaders.cuh"
#include "ops/kernels/outputs.cuh"
#include "reduce/kernels/args.hpp"

namespace samebits::detail::cuda {

// Copies this thread's inputs to the tile. A thread with fewer than kItems of them copies its last
// one repeatedly, which costs less than predicating each load.
template <class Op, class T>
__device__ __forceinline__ void gather_windows(const KernelArgs& args, const Team* teams,
                                               ThreadCoords coords, typename Op::Value* tile) {
  using Value = typename Op::Value;
  constexpr int kItems = items_per_thread(sizeof(Value));
  const TileIndexing& indexing = args.tile_indexing;
  const Team& team = teams[min(coords.team, indexing.teams - 1)];
  const uint32_t first = team.window.origin + coords.lane_start + coords.depth_index;
  const uint32_t count =
      coords.team < indexing.teams ? indexing.copied(team.window, coords, kItems) : 0;

  if (count == 0) return;
  uint32_t offsets[kItems];
  indexing.layout.offsets(first, count - 1, offsets);
  const uint32_t step = indexing.step.value() * sizeof(Value);
  auto address = static_cast<uint32_t>(
      __cvta_generic_to_shared(tile + indexing.tile_index(coords.team, first - team.window.start)));
  const uint32_t last_address = address + (count - 1) * step;
  const T* row = reinterpret_cast<const T*>(args.source.data + team.read);
  T items[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) items[i] = row[static_cast<int>(offsets[i])];

#pragma unroll
  for (int i = 0; i < kItems; ++i, address = min(address + step, last_address)) {
    *static_cast<Value*>(__cvta_shared_to_generic(address)) = convert<Value>(items[i]);
  }
}

// The tree over `Packs` packs of a thread's run, of which `live` values are inputs.
//
// Runs are 128 bytes long, so lanes that read their packs in the same order would conflict in the
// banks. Each lane therefore reads pack `i ^ swizzle` in place of pack `i`. That swaps the two
// halves at each level whose bit is set in `swizzle`, and the join swaps them back if order
// matters.
template <class Op, bool Full, int Packs>
__device__ __forceinline__ typename Op::State fold_run(const typename Op::Value* items, int first,
                                                       int swizzle, int live, const Settings& how) {
  if constexpr (Packs > 1) {
    const auto a = fold_run<Op, Full, Packs / 2>(items, first, swizzle, live, how);
    const auto b = fold_run<Op, Full, Packs / 2>(items, first + Packs / 2, swizzle, live, how);
    if constexpr (Op::commutative) return Op::join(a, b);
    const bool swapped = (swizzle & Packs / 2) != 0;
    return Op::join(select(swapped, b, a), select(swapped, a, b));
  } else {
    constexpr int kWidth = kPackBytes / sizeof(typename Op::Value);
    const int place = (first ^ swizzle) * kWidth;
    const auto pack = *reinterpret_cast<const Pack<typename Op::Value, kWidth>*>(items + place);
    const auto item = [&](int i) { return pack.at[i]; };
    return moved<Op>(fold_first<Op, kWidth>(item, 0, Full ? kWidth : live - place, how), place);
  }
}

template <class Op, class T>
__global__ __launch_bounds__(kTileThreads,
                             4) void fold_tiles(const __grid_constant__ KernelArgs args) {
  using Value = typename Op::Value;
  constexpr int kItems = items_per_thread(sizeof(Value));
  constexpr int kPacks = kItems * sizeof(Value) / kPackBytes;
  extern __shared__ __align__(16) char shared[];

  const TileIndexing& indexing = args.tile_indexing;
  Team* teams = reinterpret_cast<Team*>(shared);
  Value* tile = reinterpret_cast<Value*>(teams + indexing.teams);
  if (threadIdx.x < indexing.teams) {
    const int64_t team = int64_t{blockIdx.x} * indexing.teams + threadIdx.x;
    const Window window =
        team < args.packs ? indexing.window_at(args.reduced.offset(team), args.length) : Window{};
    teams[threadIdx.x] = {args.kept.offset(team), args.written.offset(team), window};
  }
  const ThreadCoords coords = indexing.coords_of(threadIdx.x);
  __syncthreads();
  begin_pass(args.sync);
  gather_windows<Op, T>(args, teams, coords, tile);
  __syncthreads();

  const uint32_t runs = indexing.teams * indexing.runs.value();
  const int split_lanes = (1 << indexing.split_bits) / kItems;
#pragma unroll 1
  for (uint32_t index = threadIdx.x; __any_sync(kAllLanes, index < runs); index += blockDim.x) {
    uint32_t team = min(index, runs - 1);
    const uint32_t run = indexing.runs.divide(team);
    const Window window = teams[team].window;
    const int live = index < runs ? static_cast<int>(window.count - run * kItems) : 0;
    const uint32_t position = window.start + run * kItems;
    const Value* items = tile + indexing.tile_index(team, live > 0 ? run * kItems : 0);
    const int swizzle = threadIdx.x % kPacks;
    auto state = __any_sync(kAllLanes, live > 0 && live < kItems)
                     ? fold_run<Op, false, kPacks>(items, 0, swizzle, live, args.settings)
                     : fold_run<Op, true, kPacks>(items, 0, swizzle, live, args.settings);
    state = select(live > 0, state, Op::identity());
    state = fold_lanes(moved<Op>(state, position), split_lanes, Join<Op>{});
    if (live > 0 && (run & (split_lanes - 1)) == 0) {
      emit_at<Op, 1>(args, teams[team].written, position >> indexing.split_bits, {state});
    }
  }
}

}  // namespace samebits::detail::cuda
