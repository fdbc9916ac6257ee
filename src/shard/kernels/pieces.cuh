// The kernels of partial reductions. shard/problem.hpp describes pieces.
#pragma once

#include "ops/kernels/loaders.cuh"
#include "ops/kernels/outputs.cuh"
#include "runtime/kernels/async_copy.cuh"
#include "shard/kernels/args.hpp"

namespace samebits::detail::cuda {

/// A block folds piece number blockIdx.y for blockDim.x outputs. Each threadIdx.y takes a run of
/// the piece's items, which are inputs or the states of splits.
template <class Op, class Loader>
__global__ __launch_bounds__(kPieceThreads) void fold_pieces(
    const __grid_constant__ PieceArgs args) {
  using State = typename Op::State;
  using States = Pack<State, 1>;
  __shared__ States shared_states[kPieceThreads];
  int64_t start = args.span.begin;
  for (int piece = 0; piece < blockIdx.y; ++piece) start += piece_at(start, args.span.end);
  const int64_t size = piece_at(start, args.span.end);
  const bool of_splits = size >= args.split_length;
  const auto items = static_cast<int>(of_splits ? size / args.split_length : size);
  const int run = max(items / static_cast<int>(blockDim.y), kPieceLoads);
  const int first = threadIdx.y * run;
  const int64_t output = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int count = output < args.outputs ? clamp_count(items - first, run) : 0;
  const int64_t offset = args.states.offset(output);
  const int64_t pitch = of_splits ? args.piece_bytes : args.stride;
  const char* top =
      of_splits ? args.splits + offset + (start - args.first_split) / args.split_length * pitch
                : args.source.data + args.inputs.offset(output) + (start - args.span.begin) * pitch;
  begin_pass(Sync::first);

  States stack[kMostStepBits];
  States total = fold_steps<Op>(count, kPieceLoads, stack, 1, [&](int done, int left) {
    const char* at[kPieceLoads];
#pragma unroll
    for (int i = 0; i < kPieceLoads; ++i) at[i] = top + (first + done + i) * pitch;
    State states[kPieceLoads];
    if (of_splits) {
      load_each(at, left, states);
    } else {
      typename Loader::Items values[kPieceLoads];
      Loader::load(args.source, at, left, values);
#pragma unroll
      for (int i = 0; i < kPieceLoads; ++i)
        states[i] = Loader::to_state(values[i][0], 0, args.settings);
    }
#pragma unroll
    for (int i = 0; i < kPieceLoads; ++i) {
      states[i] = i < left ? moved<Op>(states[i], start + (first + done + i) *
                                                              (of_splits ? args.split_length : 1))
                           : Op::identity();
    }
    return States{fold_items<kPieceLoads>(states, Join<Op>{})};
  });
  fold_team<Op>(total, shared_states + threadIdx.y * blockDim.x + threadIdx.x);
  if (threadIdx.y == 0 && output < args.outputs) {
    *reinterpret_cast<State*>(args.pieces + blockIdx.y * args.piece_bytes + offset) = total.at[0];
  }
}

/// Replays a merge, with one thread for each output. The top of a thread's stack is in registers,
/// and the rest in shared memory. Pieces are fetched in batches, so that their loads overlap.
template <class Op>
__global__ void merge_pieces(const __grid_constant__ MergeArgs args) {
  using State = typename Op::State;

  extern __shared__ __align__(16) char shared[];
  const int64_t output = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  State* batch = reinterpret_cast<State*>(shared) + threadIdx.x;
  State* below = batch + kMergeBatch * blockDim.x;
  State* merged = reinterpret_cast<State*>(args.merged) + output;
  State top = Op::identity();
  begin_pass(Sync::first);
  if (output >= args.outputs) return;
#pragma unroll 1
  for (int piece = 0; piece < args.count; ++piece) {
    if (piece % kMergeBatch == 0) {
#pragma unroll
      for (int i = 0; i < kMergeBatch; ++i) {
        const auto* states =
            reinterpret_cast<const State*>(args.pieces[min(piece + i, args.count - 1)]);
        constexpr int kUnit = alignof(State);
#pragma unroll
        for (int at = 0; at < sizeof(State); at += kUnit) {
          copy_async<kUnit>(reinterpret_cast<char*>(batch + i * blockDim.x) + at,
                            reinterpret_cast<const char*>(states + output) + at);
        }
      }
      commit_copies();
      wait_for_copies();
    }
    const int steps = args.steps[piece];
    State next = batch[piece % kMergeBatch * blockDim.x];
#pragma unroll 1
    for (int joins = steps / 2; joins > 0; --joins) {
      next = Op::join(top, next);
      top = *(below -= blockDim.x);
    }
    if (steps % 2 != 0) {
      *merged = next;
      merged += args.outputs;
    } else {
      *below = top;
      below += blockDim.x;
      top = next;
    }
  }
}

/// Joins `args.pieces` pieces from right to left, and finishes.
template <class Op>
__global__ void finish_pieces(const __grid_constant__ FinishArgs args) {
  using State = typename Op::State;
  const int64_t output = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  begin_pass(Sync::first);
  if (output >= args.outputs) return;
  const char* states = args.states + args.first_piece.offset(output);
  State total = Op::identity();
#pragma unroll 1
  for (int64_t piece = args.pieces - 1; piece >= 0; --piece) {
    total = Op::join(*reinterpret_cast<const State*>(states + piece * args.piece_bytes), total);
  }
  emit<Op, 1>(args, output, 0, {total});
}

}  // namespace samebits::detail::cuda
