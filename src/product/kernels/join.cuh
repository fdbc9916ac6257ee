// The second pass of a product whose leaves were shared among blocks.
#pragma once

#include "product/kernels/tasks.cuh"

namespace samebits::detail::cuda {

/// The chains of a tile that has one output.
template <class ValueType>
struct OneTotal {
  using Value = ValueType;
  static constexpr int kCount = 1, kRun = 1, kToNextRow = 1;
  Value totals[1];
  __device__ int row() const { return 0; }
  __device__ int column() const { return 0; }
  static __device__ int down(int) { return 0; }
  static __device__ int across(int) { return 0; }
};

/// Each thread folds the splits of one output, eight at a time.
template <class Value, class Results>
__global__ void join_splits(const __grid_constant__ JoinArgs args) {
  constexpr int kAtOnce = 8;
  begin_pass(Sync::dependent);
  const uint32_t output = blockIdx.x * blockDim.x + threadIdx.x;
  if (output >= args.outputs) return;
  const Value* of_splits = reinterpret_cast<const Value*>(args.totals) + output;
  OneTotal<Value> chains;
  Value subtrees[32];
  for (int first = 0; first < args.splits; first += kAtOnce) {
    Value totals[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i)
      totals[i] = first + i < args.splits ? of_splits[int64_t{first + i} * args.outputs] : 0;
    chains.totals[0] = fold_items<kAtOnce>(totals, [](Value x, Value y) { return x + y; });
    join_leaf<1>(chains.totals, first / kAtOnce, first + kAtOnce >= args.splits, subtrees);
  }
  uint32_t batch = output;
  const uint32_t column = args.columns.divide(batch);
  const uint32_t row = args.rows.divide(batch);
  const ProductTask task{row, column, 1, 1, batch};
  Results::finish(args.product, task, chains);
  Results::write(args.product, task, chains);
}

}  // namespace samebits::detail::cuda
