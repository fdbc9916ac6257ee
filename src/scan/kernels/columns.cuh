// Scans lines that lie side by side. A thread takes a few positions of one pack of lines.
#pragma once

#include "scan/kernels/network.cuh"

namespace samebits::detail::cuda {

template <class Op, class Loader, class Out, int Loads>
__global__ __launch_bounds__(kScanThreads, kResidentBlocks<Op, Loader, Loads>) void scan_columns(
    const __grid_constant__ ScanArgs args) {
  using State = typename Op::State;
  constexpr int kWidth = Loader::kWidth;
  // Halves are scanned two lines at a time, so that their results can wait in whole registers.
  constexpr int kTogether = sizeof(Out) == 2 && kWidth > 1 ? 2 : 1;
  using Results = std::conditional_t<kTogether == 2, uint32_t, Out>;
  begin_pass(Sync::first);
  const ScanTile tile = take_tile(args);
  const int pack_bits = __ffs(kScanThreads) - 1 - args.team_bits;
  const int member = threadIdx.x >> pack_bits, own_pack = threadIdx.x - (member << pack_bits);
  const int64_t pack = (int64_t{tile.strip} << pack_bits) + own_pack;
  const int64_t first = ((int64_t{tile.number} << args.team_bits) + member) * Loads;
  const int live = pack < args.lines ? clamp_count(args.length - first, Loads) : 0;

  const char* at[Loads];
  at[0] = args.source.data + args.inputs.offset(pack) + first * args.in_stride;
#pragma unroll
  for (int i = 1; i < Loads; ++i) at[i] = at[i - 1] + args.in_stride;
  typename Loader::Items packs[Loads];
  Loader::load(args.source, at, live, packs);

  const EarlierTotals<Op> earlier(args, tile, pack_bits + __ffs(kWidth) - 1);
  if (args.team_bits > 0) {
    reinterpret_cast<Pack<State, kWidth>*>(earlier.row(member))[own_pack] =
        fold_packs<Op, Loader>(packs, 0, Loads, args.settings);
    earlier.gather();
  }
  keep_packed(packs);

  Pack<Results, kWidth / kTogether> results[Loads];
#pragma unroll
  for (int line = 0; line < kWidth; line += kTogether) {
    State states[kTogether][Loads];
#pragma unroll
    for (int j = 0; j < kTogether; ++j) {
#pragma unroll
      for (int i = 0; i < Loads; ++i)
        states[j][i] = Loader::to_state(packs[i][line + j], 0, args.settings);
      scan_items<Op, Loads>(states[j]);
    }
    earlier.for_each(member, [&](const State* row) {
      const auto left =
          *reinterpret_cast<const Pack<State, kTogether>*>(row + own_pack * kWidth + line);
#pragma unroll
      for (int j = 0; j < kTogether; ++j) prepend<Op, Loads>(left.at[j], states[j]);
    });
#pragma unroll
    for (int i = 0; i < Loads; ++i) {
      Pack<Out, kTogether> own;
#pragma unroll
      for (int j = 0; j < kTogether; ++j)
        own.at[j] = finish_prefix<Op, Out>(states[j][i], args.settings);
      results[i].at[line / kTogether] = bit_cast<Results>(own);
    }
  }
  char* to = args.output + args.outputs.offset(pack) + first * args.out_stride;
#pragma unroll
  for (int i = 0; i < Loads; ++i, to += args.out_stride) {
    if (i < live) store_results(to, results[i]);
  }
}

}  // namespace samebits::detail::cuda
