// Joins the chunks of a forward pass in which each had its own block.
#pragma once

#include "attention/kernels/lanes.cuh"

namespace samebits::detail::attention {

/// A block takes one query, and a thread one of its columns.
template <class T>
__global__ __launch_bounds__(kMostHeadSize) void join_chunks(const __grid_constant__ Args args) {
  begin_pass(Sync::dependent);
  const int query = blockIdx.x % args.queries, head = blockIdx.x / args.queries % args.heads;
  const Sequence sequence = args.sequence(blockIdx.x / args.queries / args.heads);
  const Span seen = args.sight(sequence, head, query).span;
  const int chunks = seen.is_empty() ? 0 : ceil_div(seen.end - seen.first, args.chunk);
  float ceiling = kFirstCeiling, total = 0, of_rounded = 0, of_weights = 0;
#pragma unroll 8
  for (int chunk = 0; chunk < chunks; ++chunk) {
    const float* partial = args.partial(blockIdx.x, chunk);
    const float* sums = partial + blockDim.x;
    const ChunkJoin join = Formula<T>::join(ceiling, sums[kCeiling]);
    ceiling = join.ceiling;
    total = join(total, partial[threadIdx.x]);
    of_rounded = join(of_rounded, sums[kOfRoundedWeights]);
    of_weights = join(of_weights, sums[kOfWeights]);
  }
  if (threadIdx.x >= args.value_size) return;
  const float result =
      scaled_total(total, reciprocal(kIsHalf<T> ? of_rounded : of_weights, ceiling));
  const Matrix out = args.out.of(sequence, head);
  store(out.row(query) + threadIdx.x * out.column_stride, 0, Pack<T, 1>{to_result<T>(result)}, 1);
  if (threadIdx.x == 0 && args.statistics != nullptr)
    args.save_statistics(blockIdx.x, ceiling, of_weights);
}

}  // namespace samebits::detail::attention
