// Scales each input by the factors that a reduction has left for its row.
#pragma once

#include "ops/kernels/loaders.cuh"
#include "ops/kernels/outputs.cuh"
#include "rowwise/kernels/args.hpp"
#include "rowwise/kernels/epilogues.hpp"

namespace samebits::detail::cuda {

// With Out = void, the output type is `args.written`, chosen at run time.
template <class Epilogue, class Loader, class Out>
__global__ __launch_bounds__(kRowwiseThreads) void scale_rows(
    const __grid_constant__ RowwiseArgs args) {
  using Op = typename Epilogue::Op;
  using Value = typename Op::Value;
  constexpr int kWidth = Loader::kWidth;
  const int64_t task = int64_t{blockIdx.x} * kRowwiseThreads + threadIdx.x;
  int64_t row = args.by_line.quotient(task);
  int64_t first = (task - row * args.line) * kWidth;
  if (args.across) {
    const int64_t outer = args.by_step.quotient(row);
    const int64_t position = row - outer * args.step;
    row = outer * args.line * kWidth + first;
    first = position;
  }
  const char* from = args.source.data + args.row_inputs.offset(row);
  char* to = args.output + args.row_outputs.offset(row);
  const char* at[kRowwiseLoads];
  int live = 0;
#pragma unroll
  for (int i = 0; i < kRowwiseLoads; ++i) {
    at[i] = from + (first + i * args.step) * args.in_stride;
    live += first + i * args.step < args.length;
  }
  begin_pass(Sync::dependent);
  if (task >= args.tasks) return;
  typename Loader::Items packs[kRowwiseLoads];
  Loader::load(args.source, at, live, packs);
  RowFactors<Value> factors[kWidth];
#pragma unroll
  for (int j = 0; j < kWidth; ++j) {
    const auto* own =
        reinterpret_cast<const RowFactors<Value>*>(args.factors) + row + j * args.across;
    factors[j] = {own->factor, Epilogue::weighted ? 0 : own->peak};
  }

#pragma unroll
  for (int i = 0; i < kRowwiseLoads; ++i) {
    if (i >= live) return;
    const int64_t position = first + i * args.step;
    Value values[kWidth];
    Value weight = 1;
#pragma unroll
    for (int j = 0; j < kWidth; ++j) {
      values[j] = Epilogue::apply(convert<Value>(packs[i][j]), factors[j]);
      if (!Epilogue::weighted || args.weight.data == nullptr) continue;
      if (j == 0 || !args.across) {
        weight = load_converting<Value>(args.weight.data + (position + j) * args.weight.stride,
                                        {args.weight.dtype, kDTypeOf<Value>});
      }
      values[j] *= weight;
    }
    char* address = to + position * args.out_stride;
    if constexpr (std::is_void_v<Out>) {
      visit_type(typename Op::Outputs{}, args.written,
                 [&](auto out) { store(address, 0, to_results<decltype(out)>(values), 1); });
    } else {
      *reinterpret_cast<Pack<Out, kWidth>*>(address) = to_results<Out>(values);
    }
  }
}

}  // namespace samebits::detail::cuda
