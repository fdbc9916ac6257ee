// What all product kernels do around their chains: they find a task's place, join its leaves by the
// tree, and write its results.
//
// A `Chains` type holds one thread's `kCount` totals. The first belongs to `row()` and `column()`
// of the tile, and total i lies `down(i)` and `across(i)` from it. Each aligned run of `kRun`
// totals lies side by side, and the total below another comes `kToNextRow` later.
#pragma once

#include "ops/kernels/outputs.cuh"
#include "product/kernels/args.hpp"
#include "runtime/kernels/launch_order.cuh"

namespace samebits::detail::cuda {

struct ProductTask {
  int64_t row, column;
  /// How much of the tile lies inside the result.
  int rows, columns;
  uint32_t batch, split;
  int64_t first_k, end_k;
};

/// `place(row, column)` may move the tile from the corner of its cluster.
template <ProductTile Tile, class Place>
__device__ __forceinline__ ProductTask task_at(const ProductArgs& args, uint32_t number,
                                               Place place) {
  const auto [split, batch, down, across] = args.order.place_of(number);
  int64_t row = int64_t{down} * Tile.cluster_rows * Tile.rows;
  int64_t column = int64_t{across} * Tile.cluster_columns * Tile.columns;
  place(row, column);
  const int64_t first_k = split * args.split_depth;
  return {row,
          column,
          clamp_count(args.rows - row, Tile.rows),
          clamp_count(args.columns - column, Tile.columns),
          batch,
          split,
          first_k,
          min(first_k + args.split_depth, args.depth)};
}

/// A single matrix need not fetch the layout from constant memory.
__device__ __forceinline__ int64_t batch_offset(const Layout& layout, uint32_t batch) {
  return batch == 0 ? 0 : layout.offset(batch);
}

/// Joins `totals`, those of the leaf `number`, to the earlier leaves. As in a binary counter, there
/// is one unfinished subtree for each bit of `number` that is set. The last leaf takes them all and
/// leaves the result in `totals`. Total i of level l is kept at `subtrees[(l * N + i) * Pitch]`.
template <int Pitch, class Value, int N>
__device__ __forceinline__ void join_leaf(Value (&totals)[N], uint64_t number, bool is_last,
                                          Value* subtrees) {
#pragma unroll 1
  for (; is_last ? number != 0 : number % 2 == 1; number /= 2, subtrees += N * Pitch) {
    if (number % 2 == 0) continue;
#pragma unroll
    for (int i = 0; i < N; ++i) totals[i] = subtrees[i * Pitch] + totals[i];
  }
  if (is_last) return;
#pragma unroll
  for (int i = 0; i < N; ++i) subtrees[i * Pitch] = totals[i];
}

/// Calls `chain(first k, length)` for each leaf of a task. An empty k has one leaf.
template <bool SeveralLeaves, class Chain>
__device__ __forceinline__ void for_each_leaf(const ProductArgs& args, const ProductTask& task,
                                              Chain chain) {
  int64_t k = task.first_k;
  do {
    chain(k, SeveralLeaves ? min(args.leaf, task.end_k - k) : task.end_k - k);
    k += args.leaf;
  } while (SeveralLeaves && k < task.end_k);
}

/// The same, where `chain` leaves a leaf's totals in `totals`. They end as the tree over all
/// leaves. Only the first `Threads` threads of the block hold totals.
template <bool SeveralLeaves, int Threads, class Value, int N, class Chain>
__device__ __forceinline__ void fold_leaves(const ProductArgs& args, const ProductTask& task,
                                            Value (&totals)[N], Chain chain) {
  uint64_t number = 0;
  for_each_leaf<SeveralLeaves>(args, task, [&](int64_t k, int64_t length) {
    chain(k, length);
    if (SeveralLeaves && threadIdx.x < Threads) {
      const int64_t of_block = int64_t{blockIdx.x} * args.levels * N * Threads;
      join_leaf<Threads>(totals, number++, k + length == task.end_k,
                         reinterpret_cast<Value*>(args.subtrees) + of_block + threadIdx.x);
    }
  });
}

/// Reads an element that may lie off its own alignment.
template <class T, bool IsAligned>
__device__ __forceinline__ T load_element(const char* address) {
  if constexpr (IsAligned) {
    return *reinterpret_cast<const T*>(address);
  } else {
    Pack<char, sizeof(T)> bytes;
#pragma unroll
    for (int i = 0; i < sizeof(T); ++i) bytes.at[i] = address[i];
    return bit_cast<T>(bytes);
  }
}

/// The elements of an array that belong to a thread's totals.
template <class Char, class Chains>
class OwnElements {
 public:
  __device__ OwnElements(const ResultArray<Char>& array, const Layout& batch,
                         const ProductTask& task, const Chains& chains)
      : first_(array), rows_(task.rows - chains.row()), columns_(task.columns - chains.column()) {
    first_.data += batch_offset(batch, task.batch) + (task.row + chains.row()) * array.row_stride +
                   (task.column + chains.column()) * array.column_stride;
  }

  __device__ bool has_row(int i) const { return Chains::down(i) < rows_; }
  __device__ bool has_column(int i) const { return Chains::across(i) < columns_; }
  __device__ int columns_from(int i) const { return columns_ - Chains::across(i); }
  __device__ Char* address(int i) const {
    return first_.data + Chains::down(i) * first_.row_stride +
           Chains::across(i) * first_.column_stride;
  }

 private:
  ResultArray<Char> first_;
  int rows_, columns_;
};

/// `Bias` is void without one. A bias `IsOneRow` if it is contiguous and the same for all rows.
/// `IsAligned` says that each element of the bias and the result lies on its own alignment.
template <class OutType, class Bias, bool IsOneRow, bool IsAligned>
struct ProductResults {
  using Out = OutType;

  /// Brings a row of bias into the L1 cache while the chains run.
  static __device__ __forceinline__ void prefetch(const ProductArgs& args,
                                                  const ProductTask& task) {
    if constexpr (IsOneRow) {
      const int column = threadIdx.x * (kSectorBytes / sizeof(Bias));
      if (column >= task.columns) return;
      asm volatile("prefetch.global.L1 [%0];" ::"l"(args.bias.data +
                                                    batch_offset(args.bias_batch, task.batch) +
                                                    (task.column + column) * sizeof(Bias)));
    }
  }

  /// Adds +0.0 and the bias.
  template <class Chains>
  static __device__ __forceinline__ void finish(const ProductArgs& args, const ProductTask& task,
                                                Chains& chains) {
    using Value = typename Chains::Value;
    if constexpr (std::is_void_v<Bias>) {
#pragma unroll
      for (Value& total : chains.totals) total += Value{0};
    } else {
      const ResultArray<const char> one_row{args.bias.data, 0, sizeof(Bias)};
      const OwnElements own(IsOneRow ? one_row : args.bias, args.bias_batch, task, chains);
      // The branch keeps the compiler from starting all loads at once, which would spill registers.
      constexpr int kAtOnce = std::gcd(Chains::kCount, IsOneRow ? 32 : 16);
#pragma unroll
      for (int first = 0; first < Chains::kCount; first += kAtOnce) {
        if (!own.has_row(first) || !own.has_column(first)) continue;
        Value added[kAtOnce];
#pragma unroll
        for (int j = 0; j < kAtOnce; ++j) {
          const int i = first + j, above = j - Chains::kToNextRow;
          if (IsOneRow && above >= 0 && Chains::across(first + above) == Chains::across(i)) {
            added[j] = added[above];
          } else {
            const bool is_inside = (IsOneRow || own.has_row(i)) && own.has_column(i);
            const Bias bias = is_inside ? load_element<Bias, IsAligned>(own.address(i)) : Bias{};
            // total + (bias + 0) equals (total + 0) + bias, and rows can share it.
            added[j] = convert<Value>(bias) + Value{0};
          }
          chains.totals[i] += added[j];
        }
      }
    }
  }

  /// Rounds finished totals, and stores them from each thread's registers.
  template <class Chains>
  static __device__ __forceinline__ void write(const ProductArgs& args, const ProductTask& task,
                                               const Chains& chains) {
    constexpr int kRun = IsAligned ? Chains::kRun : 1;
    const OwnElements own(args.out, args.out_batch, task, chains);
#pragma unroll
    for (int i = 0; i < Chains::kCount; i += kRun) {
      if (!own.has_row(i) || !own.has_column(i)) continue;
      typename Chains::Value run[kRun];
#pragma unroll
      for (int j = 0; j < kRun; ++j) run[j] = chains.totals[i + j];
      char* address = own.address(i) + task.split * args.split_stride;
      if constexpr (IsAligned && kRun == 1) {
        *reinterpret_cast<Out*>(address) = to_result<Out>(run[0]);
      } else {
        store(address, args.out.column_stride, to_results<Out>(run),
              min(own.columns_from(i), kRun));
      }
    }
  }
};

}  // namespace samebits::detail::cuda
