// Scans lines whose positions are neighbours in memory. A warp loads a few bursts, and in each of
// them neighbouring lanes hold neighbouring packs. Nothing flows backward in a scan, so the lanes
// past a line's end may hold anything.
#pragma once

#include "scan/kernels/network.cuh"

namespace samebits::detail::cuda {

/// For a scan that runs against the memory's order.
template <class Loader>
struct Reversing : Loader {
  static constexpr bool kReverses = true;

  template <class Items, int N>
  static __device__ __forceinline__ void load(const Source& source, const char* const (&at)[N],
                                              int live, Items (&packs)[N]) {
    load_each(at, live, packs);
  }

  struct Items : Loader::Items {
    __device__ __forceinline__ auto operator[](int i) const {
      return Loader::Items::operator[](Loader::kWidth - 1 - i);
    }
  };
};

/// For lines that end within a pack. Only `scan_rows` takes it.
template <class Loader>
struct Ragged : Loader {
  static constexpr bool kWholePacks = false;

  /// The packs past the `live` ones all get the first `tail` elements of the next.
  template <class Items, int N>
  static __device__ __forceinline__ void load(const char* const (&at)[N], int live, int tail,
                                              Items (&packs)[N]) {
    using Item = decltype(packs[0][0]);
    const auto* rest = reinterpret_cast<const Item*>(at[0] + live * kWarpSize * sizeof(Items));
    Item items[Loader::kWidth];
#pragma unroll
    for (int i = 0; i < Loader::kWidth; ++i) items[i] = i < tail ? rest[i] : Item{};
#pragma unroll
    for (int i = 0; i < N; ++i)
      packs[i] = i < live ? *reinterpret_cast<const Items*>(at[i]) : bit_cast<Items>(items);
  }
};

/// Scans a warp's bursts one after the other. Lines take `span` packs each, a power of two.
template <class Op, class Loader, int Loads>
class BurstScanner {
  using State = typename Op::State;
  static constexpr int kWidth = Loader::kWidth;

 public:
  __device__ __forceinline__ void scan(int burst, const typename Loader::Items& pack, int span,
                                       const Settings& how, State* states) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) states[i] = Loader::to_state(pack[i], 0, how);
    scan_items<Op, kWidth>(states);
    const int lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (int half = 1; half < kWarpSize; half *= 2) {
      if (half >= span) return;
      const State left = shuffle_from(states[kWidth - 1], (lane & -half) - 1, kAllLanes);
      if ((lane & half) != 0) prepend<Op, kWidth>(left, states);
    }
#pragma unroll
    for (int half = 1; half < Loads; half *= 2) {
      if (half * kWarpSize >= span) return;
      if (burst % (2 * half) == half - 1)
        lower_halves_[half] = shuffle_from(states[kWidth - 1], kWarpSize - 1, kAllLanes);
      if ((burst & half) != 0) prepend<Op, kWidth>(lower_halves_[half], states);
    }
  }

 private:
  State lower_halves_[Loads];  // the latest total of so many bursts
};

template <class Op, class Loader, class Out>
__device__ __forceinline__ void write_pack(char* address, const typename Op::State* states,
                                           const Settings& how) {
  constexpr int kWidth = Loader::kWidth;
  constexpr bool kReverses = requires { Loader::kReverses; };
  Pack<Out, kWidth> results;
#pragma unroll
  for (int i = 0; i < kWidth; ++i)
    results.at[kReverses ? kWidth - 1 - i : i] = finish_prefix<Op, Out>(states[i], how);
  store_results(address, results);
}

template <class Op, int Width, class Out>
__device__ __forceinline__ void write_tail(char* address, const typename Op::State* states,
                                           int tail, const Settings& how) {
#pragma unroll
  for (int i = 0; i < Width - 1; ++i) {
    if (i < tail) reinterpret_cast<Out*>(address)[i] = finish_prefix<Op, Out>(states[i], how);
  }
}

/// For lines of which a warp holds several.
template <class Op, class Loader, class Out, int Loads>
__global__ __launch_bounds__(kScanThreads, kResidentBlocks<Op, Loader, Loads>) void scan_short_rows(
    const __grid_constant__ ScanArgs args) {
  const int span = 1 << args.span_bits, lane = threadIdx.x % kWarpSize;
  const int64_t first_line =
      (int64_t{blockIdx.x} * kScanThreads + threadIdx.x - lane) * Loads >> args.span_bits;
  const int lines = clamp_count(args.lines - first_line, kWarpSize * Loads);
  const auto line_of = [&](int burst) { return (burst * kWarpSize + lane) >> args.span_bits; };
  const auto place_of = [&](int burst) { return (burst * kWarpSize + lane) & (span - 1); };
  const auto is_live = [&](int burst) {
    return line_of(burst) < lines && place_of(burst) < static_cast<int>(args.length);
  };
  uint32_t later[Loads];
  const char* starts[Loads];
#pragma unroll
  for (int i = 0; i < Loads; ++i) later[i] = line_of(i);
  args.inputs.gather(args.source.data, first_line, later, starts);
  begin_pass(Sync::first);
  typename Loader::Items packs[Loads][1];
#pragma unroll
  for (int i = 0; i < Loads; ++i) {
    const char* const at[] = {starts[i] + place_of(i) * args.in_stride};
    Loader::load(args.source, at, is_live(i), packs[i]);
  }
  BurstScanner<Op, Loader, Loads> scanner;
#pragma unroll
  for (int i = 0; i < Loads; ++i) {
    typename Op::State states[Loader::kWidth];
    scanner.scan(i, packs[i][0], span, args.settings, states);
    const uint32_t own[] = {later[i]};
    const char* start[1];
    args.outputs.gather(args.output + place_of(i) * args.out_stride, first_line, own, start);
    if (is_live(i)) write_pack<Op, Loader, Out>(const_cast<char*>(start[0]), states, args.settings);
  }
}

/// For lines that take a warp or more.
template <class Op, class Loader, class Out, int Loads>
__global__ __launch_bounds__(kScanThreads, kResidentBlocks<Op, Loader, Loads>) void scan_rows(
    const __grid_constant__ ScanArgs args) {
  using State = typename Op::State;
  constexpr int kWidth = Loader::kWidth, kSpan = kWarpSize * Loads;
  // The bursts that share each read of an earlier total.
  constexpr int kTogether = Loads * kWidth < 16 ? Loads : 16 / kWidth;
  begin_pass(Sync::first);
  const ScanTile tile = take_tile(args);
  const int line_bits = __ffs(kScanThreads / kWarpSize) - 1 - args.team_bits;
  const int warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
  const int own_line = warp >> args.team_bits, member = warp - (own_line << args.team_bits);
  const int64_t line = (int64_t{tile.strip} << line_bits) + own_line;
  const int64_t first = (int64_t{tile.number} << args.span_bits) + member * kSpan + lane;
  const int live =
      line < args.lines ? ceil_div(clamp_count(args.length - first, kSpan), kWarpSize) : 0;

  const char* at[Loads];
  at[0] = args.source.data + args.inputs.offset(line) + first * args.in_stride;
#pragma unroll
  for (int i = 1; i < Loads; ++i) at[i] = at[i - 1] + kWarpSize * args.in_stride;
  typename Loader::Items packs[Loads];
  const bool ends_line =
      live < Loads && line < args.lines && first + live * kWarpSize == args.length;
  const int tail = ends_line ? args.tail : 0;
  if constexpr (Loader::kWholePacks) {
    Loader::load(args.source, at, live, packs);
  } else {
    Loader::load(at, live, tail, packs);
  }

  const EarlierTotals<Op> earlier(args, tile, line_bits);
  if (args.team_bits > 0) {
    const State total =
        fold_striped_packs<Op, Loader, true>(packs, 0, 0, Loads, kWarpSize, args.settings);
    if (lane == 0) earlier.row(member)[own_line] = total;
    earlier.gather();
  }
  keep_packed(packs);

  char* to = args.output + args.outputs.offset(line) + first * args.out_stride;
  BurstScanner<Op, Loader, Loads> scanner;
#pragma unroll
  for (int burst = 0; burst < Loads; burst += kTogether) {
    State states[kTogether * kWidth];
#pragma unroll
    for (int i = 0; i < kTogether; ++i)
      scanner.scan(burst + i, packs[burst + i], kSpan, args.settings, states + i * kWidth);
    earlier.for_each(
        member, [&](const State* row) { prepend<Op, kTogether * kWidth>(row[own_line], states); });
#pragma unroll
    for (int i = 0; i < kTogether; ++i, to += kWarpSize * args.out_stride) {
      if (burst + i < live) write_pack<Op, Loader, Out>(to, states + i * kWidth, args.settings);
      if (!Loader::kWholePacks && burst + i == live)
        write_tail<Op, kWidth, Out>(to, states + i * kWidth, tail, args.settings);
    }
  }
}

}  // namespace samebits::detail::cuda
