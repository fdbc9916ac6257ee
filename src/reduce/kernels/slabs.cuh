// Dense input whose lines are too short for lanes to follow: few columns, or short rows. A block
// copies one contiguous tile to shared memory in whole packs, and its threads pick from there.
#pragma once

#include "ops/kernels/loaders.cuh"
#include "ops/kernels/outputs.cuh"
#include "reduce/kernels/args.hpp"
#include "runtime/kernels/async_copy.cuh"

namespace samebits::detail::cuda {

// Permutes the packs of each 128-byte line, which spreads regular strides over the banks.
__device__ __forceinline__ unsigned swizzle(unsigned offset) {
  return offset ^ (offset >> 3 & 0x70);
}

// Copies `bytes` from `begin` to the tile. They keep their misalignment, which is returned.
template <class T>
__device__ __forceinline__ unsigned stage(char* tile, const char* begin, unsigned bytes) {
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  const unsigned threads = blockDim.x * blockDim.y;
  const unsigned misalignment = reinterpret_cast<std::uintptr_t>(begin) % kPackBytes;
  const char* origin = begin - misalignment;
  const unsigned end = misalignment + bytes;
  const unsigned whole_begin = min(misalignment == 0 ? 0 : kPackBytes, end);
  const unsigned whole_end = max(end - end % kPackBytes, whole_begin);
  for (unsigned at = whole_begin + thread * kPackBytes; at < whole_end;
       at += threads * kPackBytes) {
    copy_async<kPackBytes>(tile + swizzle(at), origin + at);
  }
  commit_copies();
  const unsigned head = whole_begin - misalignment;
#pragma unroll 1
  for (unsigned i = thread * sizeof(T); i < head + end - whole_end; i += threads * sizeof(T)) {
    const unsigned at = i < head ? misalignment + i : whole_end + i - head;
    *reinterpret_cast<T*>(tile + swizzle(at)) = *reinterpret_cast<const T*>(origin + at);
  }
  wait_for_copies();
  __syncthreads();
  return misalignment;
}

template <class Op, class T, int Loads>
SAMEBITS_KERNEL(Op)
fold_slabs(const __grid_constant__ KernelArgs args) {
  using States = Pack<typename Op::State, 1>;
  extern __shared__ __align__(16) char shared[];

  const auto columns = static_cast<unsigned>(args.line_outputs);
  const unsigned pitch = columns * sizeof(T);
  const int64_t block_across = args.by_fastest.quotient(blockIdx.x);
  const int64_t split = blockIdx.x - block_across * args.splits;
  const int64_t first_output = block_across * blockDim.x * args.steps;
  const int64_t first_row = split * blockDim.y * Loads;
  const int outputs = clamp_count(args.packs - first_output, blockDim.x * args.steps);
  const int rows = clamp_count(args.length - first_row, blockDim.y * Loads);
  const unsigned bytes = outputs * rows * sizeof(T);
  begin_pass(args.sync);
  const unsigned misalignment = stage<T>(
      shared, args.source.data + first_output * args.length * sizeof(T) + first_row * pitch, bytes);

  States* shared_states = reinterpret_cast<States*>(shared + staged_bytes(bytes)) +
                          threadIdx.y * blockDim.x + threadIdx.x;
  const int row = threadIdx.y * Loads;
  unsigned at = misalignment + (threadIdx.x / columns * rows + row) * pitch +
                threadIdx.x % columns * sizeof(T);
#pragma unroll 1
  for (int done = 0; done < outputs; done += blockDim.x, at += blockDim.x * rows * sizeof(T)) {
    const int output = done + threadIdx.x;
    const int live = output < outputs ? rows - row : 0;
    const auto item = [&](int i) {
      return *reinterpret_cast<const T*>(shared + swizzle(at + i * pitch));
    };
    // The same call twice, so that whole runs compile without masks.
    const auto run = live >= Loads ? fold_first<Op, Loads>(item, 0, Loads, args.settings)
                                   : fold_first<Op, Loads>(item, 0, live, args.settings);
    States states{moved<Op>(run, first_row + row)};
    if (done > 0 && blockDim.y > 1) __syncthreads();  // the last batch's states have been read
    fold_team<Op>(states, shared_states);
    if (threadIdx.y == 0 && output < outputs) emit<Op>(args, first_output + output, split, states);
  }
}

}  // namespace samebits::detail::cuda
