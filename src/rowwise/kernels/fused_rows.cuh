// Reduces and scales contiguous rows while reading them from global memory only once.
//
// A row is cut into bursts, which wait in shared memory between the two steps. A long row is spread
// over the blocks of a cluster.
#pragma once

#include "ops/kernels/bursts.cuh"
#include "rowwise/kernels/scale.cuh"
#include "runtime/kernels/async_copy.cuh"

namespace samebits::detail::cuda {

// One burst of a row, as seen by one of the lanes that share it: a warp, or fewer for a short row.
template <class Epilogue, class In, class Out>
class Burst {
 public:
  using Op = typename Epilogue::Op;
  using Value = typename Op::Value;
  static constexpr int kWidth = kPackBytes / sizeof(In);
  static constexpr int kItems = kRowwiseLoads * kWidth;  // of one lane

  // The burst starts at the position `first`, and `count` inputs of the row remain from there.
  __device__ Burst(const RowwiseArgs& args, In* staged, int first, int count)
      : args_(args), staged_(staged), first_(first), count_(count) {}

  // Starts copying the burst to shared memory.
  __device__ __forceinline__ void stage(const In* row) const {
    if (args_.aligned) {
#pragma unroll
      for (int i = 0; i < kRowwiseLoads; ++i) {
        if (pack(i) < count_) copy_async<kPackBytes>(staged_ + pack(i), row + first_ + pack(i));
      }
    } else if constexpr (sizeof(In) >= 4) {
      each_item([&](int at, int) { copy_async<sizeof(In)>(staged_ + at, row + first_ + at); });
    } else {
      In items[kItems] = {};
      each_item([&](int at, int i) { items[i] = row[first_ + at]; });
      each_item([&](int at, int i) { staged_[at] = items[i]; });
    }
  }

  __device__ __forceinline__ typename Op::State fold() const {
    using Loader = MisalignedLoader<Op, In, kWidth>;  // since the last pack may be partial
    typename Loader::Items packs[kRowwiseLoads];
#pragma unroll
    for (int i = 0; i < kRowwiseLoads; ++i) packs[i] = packed<In>(staged_ + pack(i));
    if (__all_sync(kAllLanes, count_ >= kWarpSize * kItems)) {
      return fold_striped_packs<Op, Loader, true>(packs, 0, 0, kRowwiseLoads, kWarpSize,
                                                  args_.settings);
    }
    const int pitch = lanes() * kWidth;
    const int live = (static_cast<int>(args_.length) - first_ + pitch - 1) >> (31 - __clz(pitch));
    return fold_striped_packs<Op, Loader, false>(packs, 0, count_ - pack(0), live, lanes(),
                                                 args_.settings);
  }

  // Applies the epilogue and writes the burst to `row`. Misaligned results go back through shared
  // memory where they fit, so that the stores coalesce.
  __device__ __forceinline__ void scale(Out* row, RowFactors<Value> factors) const {
#pragma unroll
    for (int i = 0; i < kRowwiseLoads; ++i) {
      if (pack(i) >= count_) break;
      const auto inputs = packed<In>(staged_ + pack(i));
      Value values[kWidth];
#pragma unroll
      for (int j = 0; j < kWidth; ++j)
        values[j] = Epilogue::apply(convert<Value>(inputs[j]), factors);
      visit_weights([&]<class Weight>(const Weight* weights) {
        const bool whole = args_.weight_aligned && pack(i) + kWidth <= count_;
        const auto own = whole
                             ? packed(weights + pack(i))
                             : load_last_pack<Weight, kWidth>(weights + pack(i), weights + count_);
#pragma unroll
        for (int j = 0; j < kWidth; ++j) values[j] *= convert<Value>(own[j]);
      });
      const auto results = to_results<Out>(values);
      if (args_.aligned) {
        *reinterpret_cast<Pack<Out, kWidth>*>(row + first_ + pack(i)) = results;
      } else if constexpr (std::is_same_v<In, Out>) {
        *reinterpret_cast<Pack<Out, kWidth>*>(staged_ + pack(i)) = results;
      } else {
        store(reinterpret_cast<char*>(row + first_ + pack(i)), sizeof(Out), results,
              min(kWidth, count_ - pack(i)));
      }
    }
    if constexpr (std::is_same_v<In, Out>) {
      if (args_.aligned) return;
      __syncwarp();
      each_item([&](int at, int) { row[first_ + at] = staged_[at]; });
    }
  }

  static __device__ int lanes() { return min(blockDim.x, kWarpSize); }

 private:
  static __device__ int item(int i) { return i * lanes() + threadIdx.x % kWarpSize; }
  static __device__ int pack(int i) { return item(i) * kWidth; }

  // Calls `visitor(place, i)` for each of this lane's items. A whole warp has a branch of its own,
  // in which the places are compile-time offsets.
  template <class Visitor>
  __device__ __forceinline__ void each_item(Visitor visitor) const {
    const int lane = threadIdx.x % kWarpSize;
    const int left = count_ - lane;
    if (blockDim.x >= kWarpSize) {
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        if (i * kWarpSize < left) visitor(lane + i * kWarpSize, i);
      }
    } else {
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        if (item(i) < count_) visitor(item(i), i);
      }
    }
  }

  template <class T>
  static __device__ __forceinline__ Words<T, kWidth> packed(const T* at) {
    return bit_cast<Words<T, kWidth>>(Pack<uint32_t, Words<T, kWidth>::kCount>(
        *reinterpret_cast<const Pack<uint32_t, Words<T, kWidth>::kCount>*>(at)));
  }

  template <class Visitor>
  __device__ __forceinline__ void visit_weights(Visitor visitor) const {
    if (!Epilogue::weighted || args_.weight.data == nullptr) return;
    if (std::is_same_v<In, Value> || args_.weight.dtype == kDTypeOf<In>) {
      visitor(reinterpret_cast<const In*>(args_.weight.data) + first_);
    } else {
      visitor(reinterpret_cast<const Value*>(args_.weight.data) + first_);
    }
  }

  const RowwiseArgs& args_;
  In* staged_;
  int first_;
  int count_;
};

template <class Epilogue, class In, class Out>
__global__ __launch_bounds__(kMaxThreads, sizeof(In) < 8 ? 2 : 1) void fuse_rows(
    const __grid_constant__ RowwiseArgs args) {
  using Op = typename Epilogue::Op;
  using State = typename Op::State;
  using Value = typename Op::Value;
  using RowBurst = Burst<Epilogue, In, Out>;
  extern __shared__ __align__(16) char shared[];

  const BurstTeam team(args.bursts, args.block_bursts, args.cluster_bits);
  const int warp = threadIdx.x / kWarpSize;
  const int warps = ceil_div(blockDim.x, kWarpSize);
  const int burst_items = RowBurst::lanes() * RowBurst::kItems;
  const int first_burst = team.first_burst();
  const int bursts = min(args.block_bursts, args.bursts - first_burst);
  const int64_t row = int64_t{blockIdx.x >> args.cluster_bits} * blockDim.y + threadIdx.y;
  // Teams past the last row still take part in shuffles and barriers.
  const int length = row < args.rows ? args.length : 0;
  const auto* input = reinterpret_cast<const In*>(args.source.data + args.row_inputs.offset(row));
  auto* output = reinterpret_cast<Out*>(args.output + args.row_outputs.offset(row));
  In* staged = reinterpret_cast<In*>(shared);
  State* states = reinterpret_cast<State*>(staged + blockDim.y * args.block_bursts * burst_items) +
                  threadIdx.y * team.states();
  const auto burst = [&](int i) {
    const int first = (first_burst + i) * burst_items;
    return RowBurst(args, staged + (threadIdx.y * args.block_bursts + i) * burst_items, first,
                    length - first);
  };
  const bool one_burst = args.bursts == 1 && args.cluster_bits == 0 && warps == 1;

  team.arrive();
  begin_pass(Sync::first);
#pragma unroll 1
  for (int i = warp; i < bursts; i += warps) burst(i).stage(input);
  commit_copies();
  wait_for_copies();
  __syncwarp();
  team.wait_for_blocks();

  State total;
  team.each_burst([&](int number) {
    total = burst(number - first_burst).fold();
    if (!one_burst) team.share(states, number, total);
  });
  if (!one_burst) total = team.join<Op>(states);

  const RowFactors<Value> factors = factors_of<Epilogue>(total, args.settings);
#pragma unroll 1
  for (int i = warp; i < bursts; i += warps) burst(i).scale(output, factors);
}

}  // namespace samebits::detail::cuda
