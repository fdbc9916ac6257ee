// Finds the totals of the inputs before a thread's own, in its tile and in earlier tiles.
//
// The inputs before run number r are covered by one subtree for each binary digit of r that is 1.
// Within a tile, those come from a tree in shared memory. Across tiles they come from a board in
// global memory. Each tile publishes its total there, the last of 8 tiles publishes that of all 8,
// the last of 64 that of all 64, and so on. So tile 0o253 reads the totals of 3 tiles, 5 runs of 8
// and 2 runs of 64. No total waits for another of its own size, so no chain of waits is long.
#pragma once

#include "ops/kernels/fold.cuh"
#include "scan/kernels/args.hpp"

namespace samebits::detail::cuda {

struct ScanTile {
  uint32_t strip, number;
};

/// Tiles are dealt in the order in which blocks start, so a block waits only for ones that run.
__device__ __forceinline__ ScanTile take_tile(const ScanArgs& args) {
  if (args.tiles == 1) return {blockIdx.x, 0};
  __shared__ uint32_t ticket;
  if (threadIdx.x == 0) ticket = atomicAdd(reinterpret_cast<uint32_t*>(args.board), 1);
  __syncthreads();
  uint32_t number = ticket;
  const uint32_t strip = args.strips.divide(number);
  return {strip, number};
}

/// A state on the board. Each 32 bits of it travel with a flag of their own, so it needs no fence.
template <class State>
struct Published {
  using Parts = Pack<uint32_t, sizeof(State) / 4>;
  volatile uint64_t words[sizeof(State) / 4];

  __device__ __forceinline__ void write(State state) {
    const auto parts = bit_cast<Parts>(state);
#pragma unroll
    for (int i = 0; i < sizeof(State) / 4; ++i) words[i] = uint64_t{1} << 32 | parts.at[i];
  }

  /// Returns whether it has been written.
  __device__ __forceinline__ bool read(State& state) const {
    Parts parts;
    bool is_whole = true;
#pragma unroll
    for (int i = 0; i < sizeof(State) / 4; ++i) {
      const uint64_t word = words[i];
      parts.at[i] = static_cast<uint32_t>(word);
      is_whole &= word >> 32 != 0;
    }
    state = bit_cast<State>(parts);
    return is_whole;
  }
};

/// Shared memory holds a row for each member of the team, and then one for each 1 in the tile's
/// number. A row has a state for each of the strip's lines.
template <class Op>
class EarlierTotals {
  using State = typename Op::State;

 public:
  __device__ __forceinline__ EarlierTotals(const ScanArgs& args, ScanTile tile, int line_bits)
      : args_(args), tile_(tile), line_bits_(line_bits), team_(1 << args.team_bits) {}

  __device__ __forceinline__ State* row(int number) const {
    extern __shared__ __align__(16) char shared[];
    return reinterpret_cast<State*>(shared) + (number << line_bits_);
  }

  /// For the whole block, once each member has put its totals in its row. Afterwards row r holds
  /// the largest subtrees that end with member r.
  __device__ __forceinline__ void gather() const {
    const int lines = 1 << line_bits_;
    __syncthreads();
#pragma unroll 1
    for (int gap = 1, joins = team_ / 2 * lines; gap < team_; gap *= 2, joins /= 2) {
#pragma unroll 1
      for (int i = threadIdx.x; i < joins; i += kScanThreads) {
        State* right = row(((i >> line_bits_) + 1) * 2 * gap - 1) + (i & (lines - 1));
        *right = Op::join(right[-gap * lines], *right);
      }
      __syncthreads();
    }
    if (args_.tiles == 1) return;
    // A digit may wait for the one below it, so two digits never share a warp.
    const int pitch_bits = max(line_bits_, 5);
    const int digits = ceil_div(32 - __clz(tile_.number | 1), kScanDigitBits);
#pragma unroll 1
    for (int i = threadIdx.x; i < digits << pitch_bits; i += kScanThreads) {
      const int line = i & ((1 << pitch_bits) - 1);
      if (line < lines) look_back(i >> pitch_bits, line);
    }
    __syncthreads();
  }

  /// Calls `take` with the row of each subtree before a member's inputs, the nearest first.
  template <class Take>
  __device__ __forceinline__ void for_each(int member, Take take) const {
#pragma unroll 1
    for (; member != 0; member &= member - 1) take(row(member - 1));
    const State* end = row(team_ + __popc(tile_.number));
#pragma unroll 1
    for (const State* next = row(team_); next != end; next += 1 << line_bits_) take(next);
  }

 private:
  static constexpr int kRadix = 1 << kScanDigitBits;

  __device__ __forceinline__ void look_back(int digit, int line) const {
    const int shift = digit * kScanDigitBits;
    const int64_t pitch = int64_t{args_.strips.value()} << line_bits_;
    auto* runs = reinterpret_cast<Published<State>*>(args_.board + 1) +
                 (int64_t{tile_.strip} << line_bits_) + line;
#pragma unroll 1
    for (int below = 0; below < shift; below += kScanDigitBits)
      runs += (args_.tiles >> below) * pitch;
    const uint32_t run = tile_.number >> shift, own = run % kRadix;
    if (digit == 0) runs[run * pitch].write(row(team_ - 1)[line]);
    const bool is_last = __ffs(~tile_.number) > shift + kScanDigitBits;

    State totals[kRadix] = {};
    while (true) {
      bool has_all = true;
#pragma unroll
      for (int i = 0; i < kRadix; ++i) {
        if (i < own + is_last) has_all &= runs[(run - own + i) * pitch].read(totals[i]);
      }
      if (has_all) break;
      __nanosleep(40);
    }
    State* found = row(team_ + __popc(tile_.number & ((1U << shift) - 1))) + line;
#pragma unroll
    for (int size = 1; size < kRadix; size *= 2) {
#pragma unroll
      for (int left = 0; left < kRadix; left += 2 * size) {
        if (own / size == left / size + 1) found[__popc(own % size) << line_bits_] = totals[left];
        totals[left] = Op::join(totals[left], totals[left + size]);
      }
    }
    if (is_last) runs[((args_.tiles >> shift) + run / kRadix) * pitch].write(totals[0]);
  }

  const ScanArgs& args_;
  ScanTile tile_;
  int line_bits_;
  int team_;
};

}  // namespace samebits::detail::cuda
