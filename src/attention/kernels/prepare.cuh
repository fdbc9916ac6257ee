// The kernels that run before a pass: one summarizes a mask, and one sorts queries by their phase.
#pragma once

#include "attention/kernels/lanes.cuh"

namespace samebits::detail::attention {

/// A warp takes one piece of one row. The summaries and `seen` start as zeros.
template <class Entry, bool IsAligned>
__global__ __launch_bounds__(kSummaryWarps* kWarpSize) void summarize_mask(
    const __grid_constant__ Args args) {
  begin_pass(Sync::first);
  const uint32_t pieces = ceil_div(args.keys, kKeysInPiece),
                 row_blocks = ceil_div(args.queries, kSummaryWarps);
  const uint32_t number = blockIdx.x / pieces / row_blocks;
  const int query = blockIdx.x / pieces % row_blocks * kSummaryWarps + threadIdx.x / kWarpSize;
  const int first = blockIdx.x % pieces * kKeysInPiece;
  const Sequence sequence = args.sequence(number / args.masks_in_sequence());
  const Span keys = args.reach(sequence, query).within({first, first + kKeysInPiece});
  if (query >= args.queries || keys.is_empty()) return;

  // Lane w keeps the votes on the keys of word w.
  constexpr int kWordsAtOnce = 8;
  const Matrix mask = args.mask.of(sequence, number % args.masks_in_sequence());
  uint32_t visible = 0;
  int plain_keys = 0;
  for (int start = 0; start < kWarpSize && first + start * kWarpSize < keys.end;
       start += kWordsAtOnce) {
    const auto key_of = [&](int word) { return first + (start + word) * kWarpSize + lane(); };
    Entry entries[kWordsAtOnce];
#pragma unroll
    for (int word = 0; word < kWordsAtOnce; ++word)
      entries[word] = load<Entry, IsAligned>(mask.row(query) +
                                             min(key_of(word), keys.end - 1) * mask.column_stride);
#pragma unroll
    for (int word = 0; word < kWordsAtOnce; ++word) {
      const float bias = keys.holds(key_of(word)) ? bias_of(entries[word]) : kHidden;
      const uint32_t votes = __ballot_sync(kAllLanes, bias != kHidden);
      if (lane() == start + word) visible = votes;
      plain_keys += bias == 0 ? 1 : 0;
    }
  }

  Span span;
  if (const int key = first + lane() * kWarpSize; visible != 0) {
    span = {key + __ffs(visible) - 1, key + kWarpSize - __clz(visible)};
    uint32_t* seen = args.seen + int64_t{number} * args.seen_words() + key / kWarpSize;
    if ((visible & ~*static_cast<volatile uint32_t*>(seen)) != 0) atomicOr(seen, visible);
  }
  const uint64_t cells = bits_in_warp(span.is_empty() ? 0 : args.cells.of(span));
  plain_keys = across_lanes<kWarpSize>(plain_keys, [](int a, int b) { return a + b; });
  span = hull_in_warp(span);
  if (lane() != 0 || span.is_empty()) return;
  MaskSummary& summary = args.summaries[int64_t{number} * args.queries + query];
  atomicMax(&summary.from_first_to_last_key, args.keys - span.first);
  atomicMax(&summary.end, span.end);
  atomicAdd(&summary.plain_keys, plain_keys);
  atomicOr(&summary.cells, static_cast<decltype(summary.cells)>(cells));
}

/// A stable counting sort, with a block for each of `masks()`. Each warp has a run of the queries.
template <int Warps = kSortWarps>
__global__ __launch_bounds__(Warps* kWarpSize) void sort_queries(
    const __grid_constant__ Args args) {
  __shared__ int counts[kChainStep][Warps];
  begin_pass(Sync::first);
  const Sequence sequence = args.sequence(blockIdx.x / args.masks_in_sequence());
  const int head = blockIdx.x % args.masks_in_sequence(), warp = threadIdx.x / kWarpSize;
  const int length = ceil_div(args.queries, Warps);
  const Span own = Span{warp * length, (warp + 1) * length}.within({0, args.queries});

  // Lane p has the next place for the phase p. `visit(query, place)` sees each of the warp's
  // queries.
  const auto sweep = [&](int next, auto visit) {
    for (int first = own.first; first < own.end; first += kWarpSize) {
      const int query = first + lane();
      const int phase =
          query < own.end ? phase_of(args.sight(sequence, head, query).span) : kChainStep;
      uint32_t of_lane = 0, peers = 0;
#pragma unroll
      for (int p = 0; p < kChainStep; ++p) {
        const uint32_t votes = __ballot_sync(kAllLanes, phase == p);
        of_lane = lane() == p ? votes : of_lane;
        peers = phase == p ? votes : peers;
      }
      const int place = __shfl_sync(kAllLanes, next, phase) + __popc(peers & ((1U << lane()) - 1));
      if (query < own.end) visit(query, place);
      next += __popc(of_lane);
    }
    return next;
  };
  const int count = sweep(0, [](int, int) {});
  if (lane() < kChainStep) counts[lane()][warp] = count;
  __syncthreads();
  int of_phase = 0, before = 0;
  for (int other = 0; other < Warps && lane() < kChainStep; ++other) {
    of_phase += counts[lane()][other];
    before += other < warp ? counts[lane()][other] : 0;
  }
  for (int p = 0; p < kChainStep; ++p) {
    const int of_earlier_phase = __shfl_sync(kAllLanes, of_phase, p);
    before += p < lane() ? of_earlier_phase : 0;
  }
  sweep(before, [&](int query, int place) {
    args.order[int64_t{blockIdx.x} * args.queries + place] = query;
  });
}

}  // namespace samebits::detail::attention
